//go:build linux

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

const allClear = "No anomalies"

func TestAllClearIsGivenOnlyWhenItIsKnown(t *testing.T) {
	const unclean = "unclean_exit"
	kill := fmt.Sprint("raise ", int(syscall.SIGKILL))
	for name, c := range map[string]struct {
		commands []string
		want     string
	}{
		"exit":                         {[]string{"bulk 1000"}, allClear},
		"flush and _exit":              {[]string{"bulk 1000", "flush", "_exit"}, allClear},
		"killed when idle":             {[]string{"bulk 1000", "flush", kill}, allClear},
		"_exit":                        {[]string{"kernel k", "flush", "hang-cupti", "kernel lost", "_exit"}, unclean},
		"_exit as CUDA starts":         {[]string{"endless", "_exit"}, unclean},
		"SIGTERM":                      {[]string{"kernel k", "flush", "endless", fmt.Sprint("raise ", int(syscall.SIGTERM))}, unclean},
		"exec":                         {[]string{"kernel k", "flush", "endless", "shell true"}, unclean},
		"CUPTI hangs at exit":          {[]string{"kernel k", "flush", "hang-cupti"}, unclean},
		"kernel still running":         {[]string{"kernel k", "endless"}, "unfinished"},
		"drops that cannot be counted": {[]string{"set dropped_query_fails 1", "kernel k"}, "cupti_error"},
		"fatal error":                  {[]string{"kernel k", "flush", "set fatal_error 1", "kernel lost"}, "simulated fatal error"},
		"takeover after a slow start":  {[]string{"set init_ns 700000000", "kernel k", "flush", "set rival 1", "kernel lost"}, "cupti_starved"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			p := m.start(m.otelgpu(append([]string{"run", m.program}, c.commands...)...))
			p.wait()
			messages := p.messages()
			wantMessages(t, messages, c.want)
			if c.want != allClear && strings.Contains(messages, allClear) {
				t.Errorf("there is an all-clear:\n%s", messages)
			}
		})
	}
}

func TestStuckKernelIsNamedWhileItIsStuck(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	p := m.start(m.otelgpu("run", m.program))
	p.do("kernel k", "flush", "endless")
	p.await("endless has not finished")
	p.finish()
	if n := strings.Count(p.messages(), "has not finished"); n != 1 {
		t.Errorf("it was named %d times:\n%s", n, p.messages())
	}
}
