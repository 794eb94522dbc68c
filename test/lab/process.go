package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	stopTimeout  = 20 * time.Second
	waitTimeout  = 90 * time.Second
	pollInterval = 25 * time.Millisecond
	// A long wait asks less often, and leaves the processors to the cluster.
	maxPollInterval = 250 * time.Millisecond
)

// Process is a program that runs in the background, with its output in a file.
type Process struct {
	name, log string
	argv      []string
	cmd       *exec.Cmd
	done      chan struct{}
}

// Start runs a program until it is stopped or the cluster is.
func (c *Cluster) Start(name string, argv ...string) (*Process, error) {
	p := &Process{name: name, log: filepath.Join(c.Dir, name+".log"), argv: argv}
	if err := p.Start(); err != nil {
		return nil, err
	}
	c.OnStop(p.Kill)
	return p, nil
}

// Start runs the program again after it has ended.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, done := exec.CommandContext(context.Background(), p.argv[0], p.argv[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	// A group of its own keeps Ctrl-C away from it, and it dies with its parent whatever happens to that.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", p.name, err)
	}
	p.cmd, p.done = cmd, done
	go func() {
		_ = cmd.Wait() // the status stays in cmd.ProcessState
		close(done)
	}()
	return nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Stop sends SIGTERM, and returns an error unless the process then exits cleanly.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		p.Kill()
	}
	if !p.cmd.ProcessState.Success() {
		return p.Exited()
	}
	return nil
}

// Kill ends the process at once.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.done
}

// Exited returns nil while the process runs, and afterwards an error with the end of its output.
func (p *Process) Exited() error {
	select {
	case <-p.done:
		lines := strings.SplitAfter(p.Log(), "\n")
		tail := strings.Join(lines[max(len(lines)-15, 0):], "")
		return fmt.Errorf("%s ended with %s:\n%s", p.name, p.cmd.ProcessState, tail)
	default:
		return nil
	}
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Await is [Until], but gives up if the process ends.
func (p *Process) Await(ctx context.Context, check func() error) error {
	var exited error
	err := Until(ctx, func() error {
		if exited = p.Exited(); exited != nil {
			return nil
		}
		return check()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", p.name, err)
	}
	return exited
}

// Until calls check until it returns nil. If that takes too long, it returns check's last error.
// The limit is far below the five minutes after which kube-scheduler retries a parked pod by itself.
func Until(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(min(pollInterval+time.Since(began)/10, maxPollInterval)):
		}
	}
}
