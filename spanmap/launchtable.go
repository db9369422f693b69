package spanmap

// A launchTable finds launches by correlation id. Ids mostly count up, so their
// low bits spread them perfectly and keep neighbours in one cache line. That makes
// it several times faster than a map, on the hottest path there is.
type launchTable struct {
	buckets []*launch // a power of two
	size    int
}

func (t *launchTable) bucket(id uint64) **launch {
	// Ids that differ only in their high bits must not share a bucket.
	spread := id + (id>>20*0x9e3779b97f4a7c15)>>32
	return &t.buckets[spread&uint64(len(t.buckets)-1)]
}

func (t *launchTable) find(id uint64) *launch {
	l := *t.bucket(id)
	for l != nil && l.id != id {
		l = l.next
	}
	return l
}

func (t *launchTable) insert(l *launch) {
	if l.id == 0 {
		return
	}
	if t.size++; t.size > len(t.buckets) {
		t.grow()
	}
	t.link(l)
}

func (t *launchTable) link(l *launch) {
	head := t.bucket(l.id)
	l.next, *head = *head, l
}

func (t *launchTable) grow() {
	old := t.buckets
	t.buckets = make([]*launch, 4*len(old))
	for _, l := range old {
		for l != nil {
			next := l.next
			t.link(l)
			l = next
		}
	}
}

// remove takes l out, if it is in.
func (t *launchTable) remove(l *launch) {
	for at := t.bucket(l.id); *at != nil; at = &(*at).next {
		if *at == l {
			*at, l.next = l.next, nil
			t.size--
			return
		}
	}
}
