package otlp

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

// selfSigned returns the files of a certificate for 127.0.0.1, and a server's
// configuration that presents and trusts it.
func selfSigned(t *testing.T) (certFile, keyFile string, server *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	noError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		noError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	certFile = write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private)))
	keyFile = write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
	pair := must(tls.LoadX509KeyPair(certFile, keyFile))
	server = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: x509.NewCertPool()}
	server.ClientCAs.AddCert(pair.Leaf)
	return certFile, keyFile, server
}

func TestMutualTLSAndHeadersFromTheEnvironment(t *testing.T) {
	cert, key, config := selfSigned(t)
	config.ClientAuth = tls.RequireAndVerifyClientCert
	r := must(otlptest.StartTLS(config))
	defer r.Close()
	r.SetFaults(otlptest.Faults{Token: "right"})
	for _, protocol := range protocols {
		setenv(t, "ENDPOINT="+address(r, protocol), "PROTOCOL="+string(protocol), "CERTIFICATE="+cert,
			"HEADERS=Authorization=Bearer%20right", "CLIENT_CERTIFICATE=", "CLIENT_KEY=")
		wantError(t, must(Resolve(Traces, "")).Probe(patient(t)), "cannot export")

		setenv(t, "CLIENT_CERTIFICATE="+cert, "CLIENT_KEY="+key)
		e := blocking(t, must(Resolve(Traces, "")), Options{})
		addBulky(e, 0, 3)
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 3, 0, 0)
	}
}

func TestBadCertificate(t *testing.T) {
	t.Parallel()
	_, _, config := selfSigned(t)
	r := must(otlptest.StartTLS(config))
	defer r.Close()
	for _, protocol := range protocols {
		imported := blocking(t, endpointOf(r, protocol), Options{})
		addBulky(imported, 0, 3)
		wantError(t, imported.Shutdown(patient(t)), "delivered 0 of 3", "certificate is not trusted", "OTEL_EXPORTER_OTLP_CERTIFICATE")
		wantCounts(t, imported, 0, 0, 3)

		// A service keeps its spans, since the backend may get a better certificate.
		service := live(t, endpointOf(r, protocol), Options{})
		addBulky(service, 0, 3)
		if wantError(t, awaitFailure(t, service), "certificate is not trusted"); service.Stats().Queued != 3 {
			t.Errorf("%+v", service.Stats())
		}
	}
}

func TestProbe(t *testing.T) {
	r := startReceiver(t)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasPrefix(req.URL.Path, "/moved") {
			http.Redirect(w, req, "/", http.StatusFound)
		}
		_, _ = io.WriteString(w, "<!DOCTYPE html><title>Jaeger UI</title>")
	}))
	defer web.Close()
	down := startReceiver(t)
	down.Close()
	secure := strings.NewReplacer("http://", "https://").Replace

	for address, want := range map[string]string{
		r.GRPCEndpoint():                    "",
		r.HTTPEndpoint():                    "",
		down.GRPCEndpoint():                 "nothing listens",
		down.HTTPEndpoint() + "?key=secret": "nothing listens",
		secure(r.HTTPEndpoint()):            "does not speak TLS",
		secure(r.GRPCEndpoint()):            "does not speak TLS",
		r.GRPCEndpoint() + "/http":          "cannot export",
		r.HTTPEndpoint() + "/wrong":         "takes no OTLP traces there (HTTP 404",
		web.URL:                             "cannot export",
		web.URL + "/ui":                     "a web page",
		web.URL + "/moved":                  "redirects",
	} {
		err := must(Resolve(Traces, address)).Probe(patient(t))
		t.Log(err)
		if want == "" {
			noError(t, err)
			continue
		}
		wantError(t, err, want)
		if explained, ok := errors.AsType[*Error](err); !ok || explained.Remedy == "" || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %#v", address, err)
		}
	}
	if n := len(r.Spans()); n != 0 {
		t.Errorf("probing left %d spans", n)
	}
}

func TestRetryAfterAsDate(t *testing.T) {
	if got := retryAfter(time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)); got < 50*time.Minute || got > time.Hour {
		t.Errorf("got %v", got)
	}
	if got := retryAfter("-3"); got != 0 {
		t.Errorf("got %v", got)
	}
}
