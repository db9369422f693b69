// Python-worker is a Go gateway in front of a Python worker that has the GPU. Under
// otelgpu run, one trace holds the spans of both, and the worker's kernels:
//
//	export OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318
//	otelgpu run -- go run ./examples/python-worker -requests 32 python3 examples/python-worker/worker.py
//
// The arguments are the worker's command. Without -requests it serves until Ctrl-C:
//
//	curl -X POST 'localhost:8080/generate?tokens=100'
//
// The gateway knows nothing of otelgpu: it only passes the trace context on, in the
// usual header. What the worker adds is in worker.py.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/examples/internal/telemetry"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "the address to listen on")
	requests := flag.Int("requests", 0, "make this many requests at once, and exit")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *addr, *requests, flag.Args())
	stop()
	if err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, addr string, requests int, workerCommand []string) (err error) {
	if len(workerCommand) == 0 {
		return errors.New("name the worker's command, such as: python3 examples/python-worker/worker.py")
	}
	sdk, err := telemetry.Start(ctx, "gateway")
	if err != nil {
		return err
	}
	defer telemetry.ShutDown("telemetry", sdk.Shutdown)
	worker, stopWorker, err := startWorker(workerCommand)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopWorker()) }()

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: gateway(worker), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // It returns at Shutdown.
	defer telemetry.ShutDown("the gateway", server.Shutdown)

	if requests > 0 {
		return callAtOnce(listener.Addr(), requests)
	}
	fmt.Println("listening on", listener.Addr())
	<-ctx.Done()
	return nil
}

// startWorker hands the worker this process's environment, and with it otelgpu run's variables.
func startWorker(command []string) (address *url.URL, stop func() error, err error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "OTEL_SERVICE_NAME=worker"), os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, nil, fmt.Errorf("starting the worker: %w", err)
	}
	stop = func() error { return errors.Join(stdin.Close(), cmd.Wait()) }
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return nil, nil, errors.Join(errors.New("the worker ended before it listened"), stop())
	}
	return &url.URL{Scheme: "http", Host: strings.TrimSpace(line)}, stop, nil
}

func gateway(worker *url.URL) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(worker)
	proxy.Transport = otelhttp.NewTransport(http.DefaultTransport) // adds the traceparent header
	mux := http.NewServeMux()
	mux.Handle("POST /generate", otelhttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trace-Id", trace.SpanContextFromContext(r.Context()).TraceID().String())
		proxy.ServeHTTP(w, r)
	}), "POST /generate"))
	return mux
}

// callAtOnce stands for the gateway's users. Each asks for a different number of tokens.
func callAtOnce(gateway net.Addr, requests int) error {
	errs := make([]error, requests)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() { errs[i] = call(gateway, 100+i) })
	}
	callers.Wait()
	return errors.Join(errs...)
}

func call(gateway net.Addr, tokens int) error {
	resp, err := http.Post(fmt.Sprintf("http://%s/generate?tokens=%d", gateway, tokens), "", nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusNoContent {
		return fmt.Errorf("the gateway answered %s", resp.Status)
	}
	fmt.Printf("trace %s: %d tokens\n", resp.Header.Get("Trace-Id"), tokens)
	return nil
}
