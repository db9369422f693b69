package control

import (
	"context"
	"sync"
	"time"
)

// A setting is a value that can be changed for a while. The value that it returns to is the
// last one that was set for good, however many temporary changes follow one another.
type setting[T any] struct {
	get func() T
	set func(context.Context, T) error

	mu       sync.Mutex
	undo     *time.Timer // nil unless a temporary change is in force
	until    time.Time
	original T
}

// change sets the value, for good if the duration is zero.
func (s *setting[T]) change(ctx context.Context, value T, duration time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.get()
	if err := s.set(ctx, value); err != nil {
		return err
	}
	if s.undo == nil {
		s.original = before
	} else {
		s.undo.Stop()
	}
	s.undo, s.until = nil, time.Time{}
	if duration == 0 {
		return nil
	}
	var timer *time.Timer
	timer = time.AfterFunc(duration, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.undo == timer { // Otherwise another change came just as the timer fired.
			s.undo, s.until = nil, time.Time{}
			_ = s.set(context.Background(), s.original) // Nobody is there to be told, and the status shows the result.
		}
	})
	s.undo, s.until = timer, time.Now().Add(duration)
	return nil
}

func (s *setting[T]) endsAt() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.until
}
