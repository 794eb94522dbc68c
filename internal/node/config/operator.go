package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// TakeOperatorRoots returns an error until the GPU Operator has marked the driver and the toolkit as ready in dir.
// It then takes up the variables in the driver's mark, which say where the driver is and outrank the environment.
func (s *Sources) TakeOperatorRoots(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "toolkit-ready")); err != nil {
		return fmt.Errorf("the GPU Operator has not validated the container toolkit: %w", err)
	}
	text, err := os.ReadFile(filepath.Join(dir, "driver-ready"))
	if err != nil {
		return fmt.Errorf("the GPU Operator has not validated the driver: %w", err)
	}
	for name, value := range parseEnv(strings.Split(string(text), "\n")) {
		s.Env[strings.TrimSpace(name)] = strings.Trim(value, " \t\r\"'")
	}
	return nil
}
