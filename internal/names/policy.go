package names

import (
	"fmt"
	"time"

	"github.com/gpu-islands/gpu-islands/pkg/topology"
)

// Policy says whether a pod waits for a linked set. The empty policy is one that was not given.
type Policy string

// The policies.
const (
	// Auto waits for a linked set if the cluster could ever give the pod one.
	Auto Policy = "auto"
	// Require gets a linked set or waits.
	Require Policy = "require"
	// Prefer takes the best set that is free now.
	Prefer Policy = "prefer"
)

// ParsePolicy checks a policy's name.
func ParsePolicy(text string) (Policy, error) {
	switch policy := Policy(text); policy {
	case Auto, Require, Prefer:
		return policy, nil
	}
	return "", fmt.Errorf("unknown policy %.40q: use auto, require or prefer", text)
}

// MarshalText lets a policy be a flag.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p), nil }

// UnmarshalText lets a policy be a flag.
func (p *Policy) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePolicy(string(text))
	return err
}

// ParseRDMA reads a pod's annotation. The empty text asks for no RDMA.
func ParseRDMA(text string) (topology.Fabric, error) {
	switch fabric := topology.Fabric(text); fabric {
	case "", topology.AnyFabric, topology.InfiniBand, topology.RoCE:
		return fabric, nil
	}
	return "", fmt.Errorf("invalid fabric %.40q: use any, infiniband or roce", text)
}

// MaxWait is how long an auto pod waits for a linked set. The zero value sets no limit,
// which differs from a limit of "0s".
type MaxWait struct {
	Limit time.Duration
	IsSet bool
}

// ParseMaxWait reads a Go duration. The empty text sets no limit.
func ParseMaxWait(text string) (MaxWait, error) {
	if text == "" {
		return MaxWait{}, nil
	}
	limit, err := time.ParseDuration(text)
	if err != nil || limit < 0 {
		return MaxWait{}, fmt.Errorf("invalid duration %.40q: use a form such as 90s, 15m or 2h30m", text)
	}
	return MaxWait{Limit: limit, IsSet: true}, nil
}

// MarshalText lets a limit be a flag.
func (m MaxWait) MarshalText() ([]byte, error) {
	if !m.IsSet {
		return nil, nil
	}
	return []byte(m.Limit.String()), nil
}

// UnmarshalText lets a limit be a flag.
func (m *MaxWait) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMaxWait(string(text))
	return err
}

// ParseBool reads an annotation that is true or false. The empty text gives the default.
func ParseBool(text string, byDefault bool) (bool, error) {
	if text != "" && text != "true" && text != "false" {
		return byDefault, fmt.Errorf("invalid value %.80q: use true or false", text)
	}
	return text == "true" || text == "" && byDefault, nil
}
