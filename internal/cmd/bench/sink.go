//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// startSink starts the process to which all jobs send their OTLP.
func (b *bench) startSink() (stop func()) {
	cmd := b.command("sink")
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(cmd.Start())
	address := strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
	b.env = append(withoutTelemetrySettings(b.env), "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+address)
	return func() {
		check(stdin.Close())
		check(cmd.Wait())
	}
}

func withoutTelemetrySettings(env []string) (kept []string) {
	for _, setting := range env {
		if !strings.HasPrefix(setting, "OTEL") {
			kept = append(kept, setting)
		}
	}
	return kept
}

// serveSink accepts any gRPC request without decoding it, until its input ends.
func serveSink() result {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.ForceServerCodecV2(discardingCodec{}), grpc.UnknownServiceHandler(func(_ any, s grpc.ServerStream) error {
		if err := s.RecvMsg(nil); err != nil {
			return err
		}
		return s.SendMsg(nil)
	}))
	go func() { check(server.Serve(listener)) }()
	fmt.Println(listener.Addr())
	must(io.Copy(io.Discard, os.Stdin))
	return nil
}

type discardingCodec struct{}

func (discardingCodec) Name() string                         { return "proto" }
func (discardingCodec) Marshal(any) (mem.BufferSlice, error) { return nil, nil }
func (discardingCodec) Unmarshal(mem.BufferSlice, any) error { return nil }
