package otlp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/envvar"
)

// Disabled reports whether OTEL_SDK_DISABLED turns telemetry off.
func Disabled() bool { return strings.EqualFold(envvar.Get("OTEL_SDK_DISABLED"), "true") }

// otherExporters are those that the specification names and otelgpu lacks.
var otherExporters = []string{"zipkin", "jaeger", "prometheus", "console", "logging", "otlp/stdout"}

// Selected reports whether OTEL_TRACES_EXPORTER or OTEL_METRICS_EXPORTER lets a
// signal go out over OTLP, which is the default.
func Selected(signal Signal) (selected bool, warnings []error) {
	var env envvar.Reader
	name, selected := "OTEL_"+strings.ToUpper(string(signal))+"_EXPORTER", true
	env.Parse(func(value string) error {
		list := strings.FieldsFunc(strings.ToLower(value), func(c rune) bool { return c == ',' || c == ' ' })
		switch {
		case slices.Contains(list, "otlp"):
		case slices.Contains(list, "none"):
			selected = false
		case slices.ContainsFunc(list, func(exporter string) bool { return slices.Contains(otherExporters, exporter) }):
			selected = false
			env.Warnf("%s is %q and otelgpu has only otlp, so it sends no %s; add otlp to the list to get them", name, value, signal)
		default:
			return fmt.Errorf("is %q: it must be otlp or none", value)
		}
		return nil
	}, name)
	return selected, env.Warnings
}

const envPrefix = "OTEL_EXPORTER_OTLP_"

// HasEndpoint reports whether a variable names an endpoint for a signal, validly or not.
func HasEndpoint(signal Signal) bool {
	env := environment{signal: signal}
	return anySet(env.names("ENDPOINT"))
}

func anySet(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return envvar.Get(name) != "" })
}

// An environment reads the OTEL_EXPORTER_OTLP_* variables of one signal.
type environment struct {
	envvar.Reader
	signal Signal
}

// names returns the variables of a setting: the signal's own, which wins, and the common one.
func (env *environment) names(setting string) []string {
	return []string{envPrefix + strings.ToUpper(string(env.signal)) + "_" + setting, envPrefix + setting}
}

func (env *environment) choice(setting string, words ...string) string {
	return env.Choice(words, env.names(setting)...)
}

// address returns nil if no variable holds one. exactPath says that it is the signal's own.
func (env *environment) address() (u *url.URL, exactPath bool) {
	names := env.names("ENDPOINT")
	name := env.Parse(func(value string) (err error) {
		u, err = parseAddress(value)
		return err
	}, names...)
	return u, name == names[0]
}

func (env *environment) protocol() Protocol {
	return Protocol(env.choice("PROTOCOL", string(GRPC), string(HTTPProtobuf), string(HTTPJSON)))
}

func (env *environment) gzip() bool { return env.choice("COMPRESSION", "gzip", "none") == "gzip" }

func (env *environment) insecure() (insecure, set bool) {
	word := env.choice("INSECURE", "true", "false")
	return word == "true", word != ""
}

func (env *environment) timeout() time.Duration {
	ms := int(defaultTimeout.Milliseconds())
	env.Int(&ms, 0, "milliseconds", env.names("TIMEOUT")...)
	return time.Duration(min(ms, math.MaxInt32)) * time.Millisecond
}

// These match the headers that both gRPC and HTTP can carry.
var (
	headerName  = regexp.MustCompile(`^[a-z0-9_.-]+$`)
	headerValue = regexp.MustCompile(`^[ -~]*$`)
)

// headers leaves out each faulty entry, and names it by its place, since any of it may be secret.
func (env *environment) headers() map[string]string {
	var list string
	name := env.Parse(func(value string) error { list = value; return nil }, env.names("HEADERS")...)
	headers := map[string]string{}
	for i, entry := range strings.Split(list, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		if key, value, err := parseHeader(entry); err != nil {
			env.Warnf("entry %d of %s is ignored, as it %w", i+1, name, err)
		} else {
			headers[key] = value
		}
	}
	return headers
}

func parseHeader(entry string) (key, value string, err error) {
	key, value, found := strings.Cut(entry, "=")
	key = strings.ToLower(strings.TrimSpace(key))
	value, err = url.PathUnescape(strings.TrimSpace(value))
	switch {
	case !found || !headerName.MatchString(key):
		err = errors.New("is not name=value: write name1=value1,name2=value2")
	case err != nil:
		err = errors.New("has a % that begins no escape: write it as %25")
	case !headerValue.MatchString(value):
		err = errors.New("has a value that is not printable ASCII")
	}
	return key, value, err
}

// certificates returns nil if no variable names one. If one does, the user wants TLS,
// so even a file that cannot be used does not lead to plain text.
func (env *environment) certificates() *tls.Config {
	roots, certs, keys := env.names("CERTIFICATE"), env.names("CLIENT_CERTIFICATE"), env.names("CLIENT_KEY")
	if !anySet(slices.Concat(roots, certs, keys)) {
		return nil
	}
	config := &tls.Config{}
	if name, pem := env.file(roots); name != "" {
		if pool := x509.NewCertPool(); pool.AppendCertsFromPEM(pem) {
			config.RootCAs = pool
		} else {
			env.Warnf("%s is ignored, as it names a file with no PEM certificate in it", name)
		}
	}
	certName, certPEM := env.file(certs)
	keyName, keyPEM := env.file(keys)
	switch {
	case (certName == "") != (keyName == ""):
		env.Warnf("%s is ignored, as %s and %s must be set together", certName+keyName, certs[1], keys[1])
	case certName != "":
		if pair, err := tls.X509KeyPair(certPEM, keyPEM); err == nil {
			config.Certificates = []tls.Certificate{pair}
		} else {
			env.Warnf("%s and %s are ignored, as they do not name a certificate and its key: %w", certName, keyName, err)
		}
	}
	return config
}

func (env *environment) file(names []string) (name string, content []byte) {
	name = env.Parse(func(path string) (err error) {
		if strings.Contains(path, "-----BEGIN") {
			return errors.New("holds PEM text: it must be the path of a file")
		}
		if content, err = os.ReadFile(path); err != nil {
			return fmt.Errorf("names a file that cannot be read: %w", err)
		}
		return nil
	}, names...)
	return name, content
}
