package control

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

type fakeTarget struct {
	mu      sync.Mutex
	status  Status
	refusal error
}

func (f *fakeTarget) Recent() *recent.Ring { return nil }

func (f *fakeTarget) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

func (f *fakeTarget) SetPaused(_ context.Context, paused bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.status.Paused = paused && f.refusal == nil
	return f.refusal
}

func (f *fakeTarget) SetDetail(detail spanmap.Detail) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.status.Detail = detail
	return nil
}

func ask(h http.Handler, request string, header ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequest(method, "/debug/otelgpu/"+target, nil), httptest.NewRecorder()
	if len(header) > 0 {
		r.Header.Set(header[0], header[1])
	}
	h.ServeHTTP(w, r)
	return w
}

func statusOf(t *testing.T, h http.Handler, request string) (status Status) {
	t.Helper()
	if w := ask(h, request); json.Unmarshal(w.Body.Bytes(), &status) != nil {
		t.Fatalf("%s gave %d %s", request, w.Code, w.Body)
	}
	return status
}

func TestChangesUndoThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHandler(new(fakeTarget))
		for i, step := range []struct {
			wait    time.Duration
			request string
			paused  bool
			detail  spanmap.Detail
			ends    bool
		}{
			{0, "POST pause?for=30s", true, spanmap.DetailAuto, true},
			{29 * time.Second, "POST detail?level=all&for=10s", true, spanmap.DetailAll, true},
			// A second temporary change replaces the first, and ends in the value from before both.
			{2 * time.Second, "POST detail?level=summary&for=20s", false, spanmap.DetailSummary, true},
			{19 * time.Second, "GET status", false, spanmap.DetailSummary, true},
			{2 * time.Second, "GET status", false, spanmap.DetailAuto, false},
			// A change for good calls off the undoing.
			{0, "POST pause?for=1s", true, spanmap.DetailAuto, true},
			{0, "POST pause", true, spanmap.DetailAuto, false},
			{time.Hour, "POST resume?for=1m", false, spanmap.DetailAuto, true},
			{time.Hour, "GET status", true, spanmap.DetailAuto, false},
		} {
			time.Sleep(step.wait)
			got := statusOf(t, h, step.request)
			if ends := !got.PausedUntil.IsZero() || !got.DetailUntil.IsZero(); got.Paused != step.paused || got.Detail != step.detail || ends != step.ends {
				t.Errorf("step %d, %s: got %+v", i, step.request, got)
			}
		}
	})
}

func TestBadRequestsChangeNothing(t *testing.T) {
	target := new(fakeTarget)
	h := NewHandler(target)
	for request, want := range map[string]string{
		"GET pause":                "POST pause",
		"POST pause?for=soon":      "positive duration",
		"POST pause?for=-1s":       "positive duration",
		"POST detail?level=most":   "none of auto",
		"GET snapshot?format=html": "turned off",
		"GET snapshot?format=pdf":  "html, json or chrome",
	} {
		if w := ask(h, request); w.Code < 400 || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s gave %d %s", request, w.Code, w.Body)
		}
	}
	if w := ask(h, "POST pause", "Sec-Fetch-Site", "cross-site"); w.Code != http.StatusForbidden {
		t.Errorf("another site's page got %d", w.Code)
	}
	target.refusal = errors.New("CUPTI refused")
	if w := ask(h, "POST pause?for=1h"); !strings.Contains(w.Body.String(), "CUPTI refused") {
		t.Errorf("a refusal gave %d %s", w.Code, w.Body)
	}
	if got := statusOf(t, h, "GET status"); got.Paused || !got.PausedUntil.IsZero() || got.Detail != spanmap.DetailAuto {
		t.Errorf("the status is %+v", got)
	}
}
