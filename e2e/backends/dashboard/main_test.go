package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func TestTheCommittedDashboardIsCurrentAndFitsTheSchema(t *testing.T) {
	committed, err := os.ReadFile("../../../collector-config/grafana/dashboard.json")
	if err != nil {
		t.Fatal(err)
	}
	var current bytes.Buffer
	if err := write(&current); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(current.String(), string(committed)); diff != "" {
		t.Errorf("run go generate -C e2e/backends ./dashboard (-want +got):\n%s", diff)
	}

	plugins.RegisterDefaultPlugins()
	// With nothing wrong, this returns an empty list of errors and not nil.
	if err := new(dashboard.Dashboard).UnmarshalJSONStrict(committed); err != nil && err.Error() != "" { //nolint:staticcheck // see builder
		t.Error(err)
	}
}
