package otlp

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// setenv takes settings without their prefix, such as "PROTOCOL=grpc".
func setenv(t *testing.T, settings ...string) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(envPrefix+name, value)
	}
}

// Nothing here connects: Resolve only reads.
func TestResolveAddress(t *testing.T) {
	for _, tc := range []struct {
		env, override string
		signal        Signal
		want          string
	}{
		{"", "", Traces, "localhost:4317 (grpc)"},
		{"PROTOCOL=http/json", "", Traces, "http://localhost:4318/v1/traces (http/json)"},
		{"PROTOCOL=grpc TRACES_PROTOCOL=http/protobuf", "", Traces, "http://localhost:4318/v1/traces (http/protobuf)"},
		{"TRACES_PROTOCOL=http/protobuf", "", Metrics, "localhost:4317 (grpc)"},
		{"ENDPOINT=http://c.test:4317/", "", Traces, "c.test:4317 (grpc)"},
		{"ENDPOINT=https://c.test", "", Traces, "c.test:443 (grpc with TLS)"},
		{"ENDPOINT=https://c.test INSECURE=true", "", Traces, "c.test:443 (grpc with TLS)"},
		{"ENDPOINT=http://c.test:4318", "", Traces, "http://c.test:4318/v1/traces (http/protobuf)"},
		{"ENDPOINT=http://c.test:4318 PROTOCOL=grpc", "", Traces, "c.test:4318 (grpc)"},
		{"ENDPOINT=https://c.test/a%2Fb/", "", Metrics, "https://c.test/a%2Fb/v1/metrics (http/protobuf)"},
		{"ENDPOINT=http://a.test TRACES_ENDPOINT=https://b.test/in", "", Traces, "https://b.test/in (http/protobuf)"},
		{"ENDPOINT=http://a.test TRACES_ENDPOINT=", "", Traces, "a.test:80 (grpc)"},
		{"TRACES_ENDPOINT=https://b.test/in", "http://c.test:4318", Traces, "http://c.test:4318/v1/traces (http/protobuf)"},
		{"", "http://c.test/v1/traces", Traces, "http://c.test/v1/traces (http/protobuf)"},
		{"", "http://c.test/v1/traces", Metrics, "http://c.test/v1/metrics (http/protobuf)"},
		{"", "https://me:secret@c.test/x?key=secret", Traces, "https://c.test/x/v1/traces (http/protobuf)"},
		{"", "127.0.0.1:9", Traces, "127.0.0.1:9 (grpc)"},
		{"", "[::1]:4318", Traces, "http://[::1]:4318/v1/traces (http/protobuf)"},
		{"", "c.test", Traces, "c.test:4317 (grpc with TLS)"},
		{"INSECURE=TRUE", "c.test:9", Traces, "c.test:9 (grpc)"},
		{"INSECURE=false", "localhost:9", Traces, "localhost:9 (grpc with TLS)"},
		{"", "unix:///run/otlp.sock", Traces, "unix:///run/otlp.sock (grpc)"},
		{"", "dns:///c.test:9", Traces, "dns:///c.test:9 (grpc with TLS)"},
	} {
		t.Run(tc.env+" "+tc.override, func(t *testing.T) {
			setenv(t, strings.Fields(tc.env)...)
			e := must(Resolve(tc.signal, tc.override))
			if got := fmt.Sprint(e); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
			if want := tc.override == "" && !strings.Contains(tc.env, "ENDPOINT"); e.IsDefault != want {
				t.Errorf("IsDefault is %v", e.IsDefault)
			}
		})
	}
}

func TestResolveSettings(t *testing.T) {
	if e := must(Resolve(Traces, "")); e.Gzip || e.Timeout != 10*time.Second || len(e.Headers) > 0 || e.TLS != nil {
		t.Errorf("the defaults are %#v", e)
	}
	setenv(t, "COMPRESSION=gzip", "TIMEOUT=1", "TRACES_TIMEOUT=2500", "HEADERS=ignored=1", "TRACES_HEADERS= X-Key = a%20b+c== ,,tenant=7")
	e := must(Resolve(Traces, "http://me:pw@c.test"))
	want := map[string]string{"x-key": "a b+c==", "tenant": "7", "authorization": "Basic bWU6cHc="}
	if diff := cmp.Diff(want, e.Headers); diff != "" || !e.Gzip || e.Timeout != 2500*time.Millisecond {
		t.Errorf("got %#v\n%s", e, diff)
	}
	const echo, redacted = `key a b+c==, tenant 7, "pw", bWU6cHc= on port 4317`, `key ***, tenant ***, "***", *** on port 4317`
	if got := e.redact(echo); got != redacted {
		t.Errorf("Redact gave %s", got)
	}
}

func TestABadVariableGetsAWarningAndTheDefault(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk.pem")
	noError(t, os.WriteFile(junk, []byte("secret"), 0o600))
	for want, settings := range map[string][]string{
		`_PROTOCOL is ignored, as it is "http": it must be grpc, `: {"PROTOCOL=http"},
		`_TRACES_COMPRESSION is ignored`:                           {"TRACES_COMPRESSION=zstd"},
		"number of milliseconds":                                   {"TIMEOUT=10s"},
		"must be true or false":                                    {"INSECURE=yes"},
		"entry 2 of OTEL_EXPORTER_OTLP_HEADERS is":                 {"HEADERS=a=b,Authorization: Bearer secret=="},
		"begins no escape":                                         {"HEADERS=a=secret%"},
		"not printable":                                            {"HEADERS=a=secret%0Ab:c"},
		"is not a valid address":                                   {"ENDPOINT=https://me:secret/x@c.test"},
		"unknown scheme":                                           {"ENDPOINT=ftp://me:secret@c.test"},
		"has no host":                                              {"ENDPOINT=http://:4317"},
		"a port but no host":                                       {"ENDPOINT=4317"},
		"out of range":                                             {"ENDPOINT=c.test:99999"},
		"needs the protocol grpc":                                  {"ENDPOINT=unix:///s", "PROTOCOL=http/json"},
		"cannot be read":                                           {"CERTIFICATE=" + junk + ".missing"},
		"no PEM certificate":                                       {"CERTIFICATE=" + junk},
		"must be set together":                                     {"CLIENT_KEY=" + junk},
		"must be the path":                                         {"CLIENT_KEY=-----BEGIN secret"},
		"a certificate and its key":                                {"CLIENT_CERTIFICATE=" + junk, "CLIENT_KEY=" + junk},
	} {
		t.Run(want, func(t *testing.T) {
			setenv(t, settings...)
			e, err := Resolve(Traces, "")
			noError(t, err)
			warning := errors.Join(e.Warnings...)
			if wantError(t, warning, want, "ignored"); strings.Contains(warning.Error(), "secret") {
				t.Errorf("a secret shows: %v", warning)
			}
			if e.Protocol != GRPC || e.Gzip || e.Timeout != defaultTimeout || strings.Contains(fmt.Sprint(e.Headers), "secret") ||
				e.IsDefault != (e.Target != "unix:///s") {
				t.Errorf("got %#v", e)
			}
			if namesCertificate := strings.HasPrefix(settings[0], "C"); (e.TLS != nil) != namesCertificate {
				t.Errorf("TLS is %v", e.TLS)
			}
		})
	}
}

func TestABadVariableLeavesTheOthersInForce(t *testing.T) {
	setenv(t, "TRACES_TIMEOUT=10s", "TIMEOUT=250", "HEADERS=broken,tenant=7")
	if e := must(Resolve(Traces, "")); e.Timeout != 250*time.Millisecond || e.Headers["tenant"] != "7" || len(e.Warnings) != 2 {
		t.Errorf("got %#v", e)
	}
	_, err := Resolve(Traces, "ftp://c.test")
	wantError(t, err, "the endpoint has an unknown scheme")
}

func TestSelected(t *testing.T) {
	for value, want := range map[string]struct {
		selected bool
		warnings int
	}{"": {true, 0}, "OTLP": {true, 0}, "console, otlp": {true, 0}, "None": {false, 0}, "zipkin": {false, 1}, "pigeon": {true, 1}} {
		t.Setenv("OTEL_TRACES_EXPORTER", value)
		if selected, warnings := Selected(Traces); selected != want.selected || len(warnings) != want.warnings {
			t.Errorf("%q gives %v, with %v", value, selected, warnings)
		}
	}
}

func TestDisabled(t *testing.T) {
	for value, want := range map[string]bool{"": false, "false": false, "1": false, "true": true, "TRUE": true} {
		if t.Setenv("OTEL_SDK_DISABLED", value); Disabled() != want {
			t.Errorf("%q gives %v", value, !want)
		}
	}
}
