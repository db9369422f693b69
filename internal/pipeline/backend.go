package pipeline

import (
	"context"
	"errors"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/envvar"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
)

// An EndpointError means that the user named an endpoint that cannot be used.
type EndpointError struct{ error }

func (p *Pipeline) warnOfVariables(warnings []error) {
	for _, warning := range warnings {
		if text := warning.Error(); !p.warned[text] {
			p.warned[text] = true
			p.console.Warnf("%s", text)
		}
	}
}

// endpoint returns the backend for a signal, or nil if it is to go to none. --endpoint
// always names one. The variables name one only if no flag names a file, since a shell
// may hold them for other programs.
func (p *Pipeline) endpoint(signal otlp.Signal) (*otlp.Endpoint, error) {
	explicit := p.config.Outputs.Endpoint != ""
	if !explicit && (len(p.config.Outputs.Files()) > 0 || !otlp.HasEndpoint(signal)) {
		return nil, nil
	}
	if otlp.Disabled() {
		p.warnOfVariables([]error{errors.New("OTEL_SDK_DISABLED is true, so nothing is sent to a backend")})
		return nil, nil
	}
	if explicit && signal == otlp.Metrics && strings.EqualFold(envvar.Get("OTEL_METRICS_EXPORTER"), "none") {
		return nil, nil // No flag can ask for spans alone, so this variable does.
	}
	if !explicit {
		selected, warnings := otlp.Selected(signal)
		if p.warnOfVariables(warnings); !selected {
			return nil, nil
		}
	}
	endpoint, err := otlp.Resolve(signal, p.config.Outputs.Endpoint)
	if err != nil {
		return nil, EndpointError{err}
	}
	p.warnOfVariables(endpoint.Warnings)
	switch {
	case !endpoint.IsDefault:
		return &endpoint, nil
	case p.live: // The traced program matters more than its spans.
		return nil, nil
	}
	return nil, EndpointError{errors.New("no variable holds a valid endpoint, so there is nowhere to send the spans")}
}

func (p *Pipeline) openBackend(ctx context.Context) error {
	endpoint, err := p.endpoint(otlp.Traces)
	if endpoint == nil {
		return err
	}
	destination, err := otlp.Dial(*endpoint)
	if err != nil {
		return err
	}
	p.toBackend = true
	p.addExport(ctx, destination, export{destination: endpoint.String()})
	return nil
}
