package control

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/otelgpu/go-otelgpu/spanmap"
)

const usage = `GET  status
POST pause?for=30s
POST resume?for=30s
POST detail?level=auto|all|summary&for=30s
GET  snapshot?format=html|json|chrome&last=10s
`

type handler struct {
	target Target
	paused setting[bool]
	detail setting[spanmap.Detail]

	snapshotting sync.Mutex // One at a time, since each takes several times the ring's memory.
}

// NewHandler returns the handler of a target. It goes by the last element of a request's path,
// so it can be mounted anywhere. It refuses changes that another site's page asks a browser for.
func NewHandler(target Target) http.Handler {
	h := &handler{target: target}
	h.paused.get, h.paused.set = func() bool { return target.Status().Paused }, target.SetPaused
	h.detail.get = func() spanmap.Detail { return target.Status().Detail }
	h.detail.set = func(_ context.Context, detail spanmap.Detail) error { return target.SetDetail(detail) }
	return http.NewCrossOriginProtection().Handler(h)
}

// A badRequest is the caller's mistake.
type badRequest struct{ error }

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch r.Method + " " + path.Base(r.URL.Path) {
	case "GET status":
	case "POST pause":
		err = changeFor(r, &h.paused, true)
	case "POST resume":
		err = changeFor(r, &h.paused, false)
	case "POST detail":
		var detail spanmap.Detail
		if err = detail.UnmarshalText([]byte(r.FormValue("level"))); err != nil {
			err = badRequest{err}
		} else {
			err = changeFor(r, &h.detail, detail)
		}
	case "GET snapshot":
		if err = h.snapshot(w, r); err == nil {
			return
		}
	default:
		http.Error(w, "otelgpu answers these requests:\n\n"+usage, http.StatusNotFound)
		return
	}
	if _, isBad := err.(badRequest); isBad { //nolint:errorlint // It is never wrapped.
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	} else {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(h.status()) // It fails only if the caller has gone.
	}
}

func changeFor[T any](r *http.Request, s *setting[T], value T) error {
	duration, err := durationParameter(r, "for", 0)
	if err != nil {
		return err
	}
	return s.change(r.Context(), value, duration)
}

func durationParameter(r *http.Request, name string, otherwise time.Duration) (time.Duration, error) {
	text := r.FormValue(name)
	if text == "" {
		return otherwise, nil
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, badRequest{fmt.Errorf("%s must be a positive duration such as 30s, not %q", name, text)}
	}
	return duration, nil
}

func (h *handler) status() Status {
	status := h.target.Status()
	status.PausedUntil, status.DetailUntil = h.paused.endsAt(), h.detail.endsAt()
	if status.Processes == nil {
		status.Processes = []Process{}
	}
	if ring := h.target.Recent(); ring != nil {
		status.SnapshotBytes, status.SnapshotCapacity = ring.Usage()
	}
	return status
}

func (h *handler) snapshot(w http.ResponseWriter, r *http.Request) error {
	format, known := snapshotFormats[cmp.Or(r.FormValue("format"), "html")]
	if !known {
		return badRequest{fmt.Errorf("format must be html, json or chrome, not %q", r.FormValue("format"))}
	}
	last, err := durationParameter(r, "last", DefaultSnapshotLength)
	if err != nil {
		return err
	}
	h.snapshotting.Lock()
	defer h.snapshotting.Unlock()
	snapshot, err := takeSnapshot(h.target, last)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", format.contentType)
	if err := format.write(snapshot, w); err != nil {
		panic(http.ErrAbortHandler) // The caller must not take half a file for a whole one.
	}
	return nil
}
