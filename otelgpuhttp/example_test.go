package otelgpuhttp_test

import (
	"context"
	"log"
	"net/http"

	"github.com/otelgpu/go-otelgpu/otelgpu"
	"github.com/otelgpu/go-otelgpu/otelgpuhttp"
)

func ExampleHandler() {
	gpu, err := otelgpu.Start(context.Background())
	if err != nil {
		log.Print(err)
	}
	defer func() { _ = gpu.Shutdown(context.Background()) }()

	admin := http.NewServeMux()
	admin.Handle("/debug/otelgpu/", otelgpuhttp.Handler(gpu))
	log.Print(http.ListenAndServe("localhost:6060", admin))
}
