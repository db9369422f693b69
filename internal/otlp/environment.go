package otlp

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Disabled reports whether OTEL_SDK_DISABLED turns telemetry off.
func Disabled() bool {
	return strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true")
}

const envPrefix = "OTEL_EXPORTER_OTLP_"

// An environment reads the variables of one signal, and keeps the first error.
type environment struct {
	signal Signal
	err    error
}

func (env *environment) specific(setting string) string {
	return envPrefix + strings.ToUpper(string(env.signal)) + "_" + setting
}

// lookup prefers the signal's own variable. An empty one counts as unset.
func (env *environment) lookup(setting string) (name, value string) {
	for _, name = range []string{env.specific(setting), envPrefix + setting} {
		if value = strings.TrimSpace(os.Getenv(name)); value != "" {
			break
		}
	}
	return name, value
}

func (env *environment) failf(format string, args ...any) {
	if env.err == nil {
		env.err = fmt.Errorf(format, args...)
	}
}

// choice returns a setting that must be unset or one of a few words.
func (env *environment) choice(setting string, words ...string) string {
	name, value := env.lookup(setting)
	for _, word := range words {
		if strings.EqualFold(value, word) {
			return word
		}
	}
	if value != "" {
		env.failf("%s is %q: it must be %s", name, value, strings.Join(words, " or "))
	}
	return ""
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
	name, value := env.lookup("TIMEOUT")
	if value == "" {
		return defaultTimeout
	}
	ms, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		env.failf("%s is %q: it must be a number of milliseconds, such as 10000", name, value)
	}
	return time.Duration(ms) * time.Millisecond
}

// What both gRPC and HTTP can carry.
var (
	headerName  = regexp.MustCompile(`^[a-z0-9_.-]+$`)
	headerValue = regexp.MustCompile(`^[ -~]*$`)
)

// headers names a faulty entry by its place alone, since any of it may be secret.
func (env *environment) headers() map[string]string {
	name, list := env.lookup("HEADERS")
	headers := map[string]string{}
	for i, entry := range strings.Split(list, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		key, value, found := strings.Cut(entry, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		value, err := url.PathUnescape(strings.TrimSpace(value))
		switch {
		case !found || !headerName.MatchString(key):
			env.failf("entry %d of %s is not name=value: write name1=value1,name2=value2", i+1, name)
		case err != nil:
			env.failf("entry %d of %s has a %% that begins no escape: write it as %%25", i+1, name)
		case !headerValue.MatchString(value):
			env.failf("entry %d of %s has a value that is not printable ASCII", i+1, name)
		}
		headers[key] = value
	}
	return headers
}

// certificates returns nil if none is named.
func (env *environment) certificates() *tls.Config {
	rootName, rootPEM := env.file("CERTIFICATE")
	certName, certPEM := env.file("CLIENT_CERTIFICATE")
	keyName, keyPEM := env.file("CLIENT_KEY")
	if rootPEM == nil && certPEM == nil && keyPEM == nil {
		return nil
	}
	config := &tls.Config{}
	if rootPEM != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(rootPEM) {
			env.failf("%s names a file with no PEM certificate in it", rootName)
		}
	}
	switch {
	case (certPEM == nil) != (keyPEM == nil):
		env.failf("%s and %s must be set together", certName, keyName)
	case certPEM != nil:
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil {
			env.failf("%s and %s do not name a certificate and its key: %w", certName, keyName, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (env *environment) file(setting string) (name string, content []byte) {
	name, path := env.lookup(setting)
	if path == "" {
		return name, nil
	}
	if strings.Contains(path, "-----BEGIN") {
		env.failf("%s holds PEM text: it must be the path of a file", name)
		return name, nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		env.failf("%s names a file that cannot be read: %w", name, err)
	}
	return name, content
}
