package kineto

import "bytes"

// evidence tells from the events alone whether PyTorch wrote them. That is needed for
// a trace that somebody has trimmed to a bare array, which has no metadata.
type evidence struct {
	recognised      bool   // some event has a category that is imported
	certain         bool   // and is one that no other tool would write
	foreignCategory string // the first of an interval that PyTorch does not write
}

func (v *evidence) observe(e *event, kind category) {
	// Plain words such as Kernel are ONNX Runtime's too, but cpu_op and its like are not.
	compound := bytes.IndexByte(e.cat, '_') >= 0
	switch {
	case kind > ignored:
		v.recognised = true
		v.certain = compound || e.correlation != nil || e.externalID != nil
	case v.foreignCategory == "" && (e.phase[0] == 'X' || e.phase[0] == 'B') && !compound && kind == unknown:
		v.foreignCategory = string(e.cat)
	}
}
