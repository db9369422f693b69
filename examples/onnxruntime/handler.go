package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
)

type inferRequest struct {
	Inputs [][]float32 `json:"inputs"`
}

type inferResponse struct {
	Provider      string      `json:"provider"`
	Probabilities [][]float32 `json:"probabilities"`
}

type inferHandler struct{ model *model }

func (h inferHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	inputs, err := readInputs(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	outputs, err := h.model.forward(r.Context(), inputs)
	if err != nil {
		slog.ErrorContext(r.Context(), "inference failed", "error", err)
		http.Error(w, "inference failed", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	response := inferResponse{h.model.provider, slices.Collect(slices.Chunk(outputs, classes))}
	if err := json.NewEncoder(w).Encode(response); err != nil {
		slog.WarnContext(r.Context(), "the answer was not sent", "error", err)
	}
}

func readInputs(w http.ResponseWriter, r *http.Request) ([]float32, error) {
	// Larger features could overflow float32 on their way through the model.
	const maxBytes, maxFeature = 1 << 20, 1e6

	var request inferRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBytes)).Decode(&request); err != nil {
		return nil, fmt.Errorf("reading the request: %w", err)
	}
	if len(request.Inputs) == 0 {
		return nil, errors.New("inputs has no rows")
	}
	for i, row := range request.Inputs {
		if len(row) != features || max(slices.Max(row), -slices.Min(row)) > maxFeature {
			return nil, fmt.Errorf("row %d must have %d features, each within ±%g", i, features, maxFeature)
		}
	}
	return slices.Concat(request.Inputs...), nil
}
