package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/examples/internal/model"
)

func TestHandler(t *testing.T) {
	row := func(first string) string { return "[" + first + strings.Repeat(",1", model.Features-1) + "]" }
	post := func(body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		inferHandler{model.CPU{Model: model.New()}}.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/infer", strings.NewReader(body)))
		return w
	}

	var answer inferResponse
	if err := json.NewDecoder(post(`{"inputs":[` + row("0") + "," + row("-1e6") + `]}`).Body).Decode(&answer); err != nil {
		t.Fatal(err)
	}
	if len(answer.Probabilities) != 2 {
		t.Fatalf("got %+v", answer)
	}
	for _, probabilities := range answer.Probabilities {
		var sum float32
		for _, p := range probabilities {
			sum += p
		}
		if len(probabilities) != model.Classes || model.Compare([]float32{sum}, []float32{1}) != nil {
			t.Errorf("these are not %d probabilities: %v", model.Classes, probabilities)
		}
	}

	for want, body := range map[string]string{
		"reading the request":  `{"inputs":`,
		"has 0 rows":           `{}`,
		"has 257 rows":         `{"inputs":[` + strings.Repeat(row("0")+",", model.MaxRows) + row("0") + `]}`,
		"row 1 has 2 features": `{"inputs":[` + row("0") + `,[1,2]]}`,
		"row 0 has a feature":  `{"inputs":[` + row("3e38") + `]}`,
		"too large":            strings.Repeat(" ", 2<<20),
	} {
		if w := post(body); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("got %d %q, want 400 and %q", w.Code, w.Body, want)
		}
	}
}
