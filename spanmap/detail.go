package spanmap

import (
	"fmt"
	"slices"
)

// Detail says how much of a scope's work gets spans.
type Detail uint8

// The levels of detail.
const (
	// DetailAuto folds ranges and operations as far as the limits require.
	DetailAuto Detail = iota
	// DetailAll keeps every range, API call and operation, with no limit.
	DetailAll
	// DetailSummary keeps summaries and shares alone.
	DetailSummary
)

var detailNames = []string{"auto", "all", "summary"}

// String returns "auto", "all" or "summary".
func (d Detail) String() string {
	if int(d) >= len(detailNames) {
		return fmt.Sprintf("Detail(%d)", d)
	}
	return detailNames[d]
}

// MarshalText returns what String does, or an error if d is none of the levels.
func (d Detail) MarshalText() ([]byte, error) {
	if int(d) >= len(detailNames) {
		return nil, fmt.Errorf("detail %d is none of auto, all and summary", d)
	}
	return []byte(detailNames[d]), nil
}

// UnmarshalText reads what String returns.
func (d *Detail) UnmarshalText(text []byte) error {
	i := slices.Index(detailNames, string(text))
	if i < 0 {
		return fmt.Errorf("detail %q is none of auto, all and summary", text)
	}
	*d = Detail(i)
	return nil
}

// maxDetailChanges is how many changes of level are remembered. A scope asks for its
// level at its first record, which is seldom more than one change ago.
const maxDetailChanges = 64

// A detailHistory says which level held when. Records reach the sink some time after
// they happened, so the current level may not be theirs.
type detailHistory struct {
	first   Detail
	changes []detailChange // oldest first
}

type detailChange struct {
	after  int64
	detail Detail
}

func (h *detailHistory) change(after int64, detail Detail) {
	if n := len(h.changes); n > 0 && h.changes[n-1].detail == detail {
		return
	}
	if len(h.changes) == maxDetailChanges {
		h.first, h.changes = h.changes[0].detail, slices.Delete(h.changes, 0, 1)
	}
	h.changes = append(h.changes, detailChange{after, detail})
}

func (h *detailHistory) at(time int64) Detail {
	for _, c := range slices.Backward(h.changes) {
		if time > c.after {
			return c.detail
		}
	}
	return h.first
}
