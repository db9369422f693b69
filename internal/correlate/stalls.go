package correlate

import "github.com/otelgpu/go-otelgpu/internal/bounded"

const (
	// The logs are flushed when they hold this many entries, plus so many for each stalled
	// summary. A flush visits every stalled summary, and this keeps that rare.
	minLogEntries, logEntriesPerStall = 1 << 14, 32

	// Unused stream groups are forgotten when there are this many more groups than stalls.
	spareStreamGroups = 256
)

// A stallTracker works out, for one device, how long each stalled summary was blocked
// and by whom. Its cost for an operation does not grow with the number of stalls.
//
// It never visits the stalled summaries when something runs. It appends to logs that many
// of them share, and a stall only notes where in its logs it began and ended. Two logs
// together hold all that is in a stall's way:
//   - the log of the engines that it waits for;
//   - if that is one engine, the log of its stream group, which has the work of the other
//     engine on its streams.
//
// flush reads the logs for all stalls at once, and empties them.
type stallTracker struct {
	count    int // of summaries that are stalled now
	byEngine [bothEngines + 1]runLog

	groups         map[uint64]*streamGroup // by the hash of their lanes
	groupsByStream map[uint32][]*streamGroup
	groupLogs      []*runLog // those of groups that have entries

	summaries []*Summary // with a stall since the last flush
	entries   int        // in all logs
	reader    logReader
}

// A streamGroup stands for the stalls that wait for the same lanes, all of one engine.
type streamGroup struct {
	hash    uint64
	engine  engineSet
	log     runLog
	removed bool
}

// stallState is a summary's part of its device's stallTracker.
type stallState struct {
	stalled      bool
	listed       bool // in the tracker's summaries
	stalledSince int64
	group        *streamGroup // the latest that it was in

	engineWindow, groupWindow logWindow

	tenantIndex int32
	tenantEpoch int // tenantIndex is valid while this equals the reader's epoch
}

// begin starts a stall on the lanes that s has queued.
func (t *stallTracker) begin(s *Summary, now int64) {
	s.stalled, s.stalledSince = true, now
	t.count++
	if !s.listed {
		s.listed = true
		t.summaries = append(t.summaries, s)
	}
	var engines engineSet
	var hash uint64
	for _, q := range s.queued {
		state := uint64(q.lane)
		engines, hash = engines|q.lane.engine(), hash+splitMix(&state)
	}
	t.openWindow(s, &s.engineWindow, &t.byEngine[engines])
	if engines != bothEngines {
		if s.group == nil || s.group.hash != hash || s.group.removed {
			s.group = t.groupFor(s.queued, hash)
		}
		t.openWindow(s, &s.groupWindow, &s.group.log)
	}
}

// end ends the stall of s, if it has one. All of it counts as idle until flush finds
// which part was blocked.
func (t *stallTracker) end(s *Summary, now int64) {
	if !s.stalled {
		return
	}
	s.stalled = false
	t.count--
	s.IdleQueued += now - s.stalledSince
	s.engineWindow.close()
	s.groupWindow.close()
}

// openWindow continues the summary's last window if no other tenant's work was logged
// since that closed. A scope that takes turns with others then costs one read in all.
func (t *stallTracker) openWindow(s *Summary, w *logWindow, log *runLog) {
	if w.log != log || !log.onlyTenantSince(w.to, s.scope.tenant) {
		t.reader.request(s, w)
		w.log, w.from = log, len(log.entries)
	}
	w.isOpen = true
	log.openWindows++
	log.sealed = len(log.entries)
}

func (t *stallTracker) groupFor(queued []queuedCount, hash uint64) *streamGroup {
	if g := t.groups[hash]; g != nil {
		return g
	}
	if t.groups == nil || len(t.groups) > 2*t.count+spareStreamGroups {
		t.forgetUnusedGroups()
	}
	g := &streamGroup{hash: hash, engine: queued[0].lane.engine()}
	t.groups[hash] = g
	for _, q := range queued {
		t.groupsByStream[q.lane.stream()] = append(t.groupsByStream[q.lane.stream()], g)
	}
	return g
}

func (t *stallTracker) forgetUnusedGroups() {
	groups, byStream := map[uint64]*streamGroup{}, map[uint32][]*streamGroup{}
	for stream, list := range t.groupsByStream {
		for _, g := range list {
			if g.removed = g.log.openWindows == 0; !g.removed {
				groups[g.hash], byStream[stream] = g, append(byStream[stream], g)
			}
		}
	}
	t.groups, t.groupsByStream = groups, byStream
}

// record logs a stretch of time in which the same operations ran.
func (t *stallTracker) record(running []run, from, until int64) {
	for engines := computeEngine; engines <= bothEngines; engines++ {
		log := &t.byEngine[engines]
		if log.openWindows == 0 {
			continue
		}
		log.beginStretch(until)
		for i := range running {
			if r := &running[i]; r.lane.engine()&engines != 0 {
				t.logRun(log, r.summary, from, until)
			}
		}
	}
	for i := range running {
		r := &running[i]
		otherEngine := bothEngines &^ r.lane.engine()
		engineLog := &t.byEngine[otherEngine]
		if engineLog.openWindows == 0 {
			continue
		}
		for _, g := range t.groupsByStream[r.lane.stream()] {
			if g.engine != otherEngine || g.log.openWindows == 0 || engineLog.hasInStretch(r.summary.scope.tenant) {
				continue
			}
			if len(g.log.entries) == 0 {
				t.groupLogs = append(t.groupLogs, &g.log)
			}
			if g.log.stretchEnd != until || len(g.log.entries) == 0 {
				g.log.continueStretch(engineLog)
			}
			t.logRun(&g.log, r.summary, from, until)
		}
	}
	if t.entries > minLogEntries+logEntriesPerStall*t.count {
		t.flush()
	}
}

// logRun adds a running summary to the current stretch of a log, once for each tenant.
func (t *stallTracker) logRun(log *runLog, s *Summary, from, until int64) {
	if log.hasInStretch(s.scope.tenant) {
		return
	}
	before, elapsed := len(log.entries), until-from
	e := log.entryFor(s, t.reader.indexOf(s), from)
	e.addRun(s.scope, elapsed)
	switch len(log.stretch) {
	case 0:
		e.occupied += elapsed
		e.alone += elapsed
	case 1: // The first tenant turns out not to be alone.
		first := log.stretch[0]
		log.entryFor(first, t.reader.indexOf(first), from).alone -= elapsed
	}
	log.stretch = append(log.stretch, s)
	t.entries += len(log.entries) - before
}

// flush gives every summary its blocked time and its blockers so far.
func (t *stallTracker) flush() {
	if len(t.summaries) == 0 {
		return
	}
	stalled := t.summaries[:0]
	for _, s := range t.summaries {
		for _, w := range [...]*logWindow{&s.engineWindow, &s.groupWindow} {
			if w.isOpen {
				w.to = len(w.log.entries)
			}
			t.reader.request(s, w)
			if w.from, w.to = 0, 0; !w.isOpen {
				w.log = nil
			}
		}
		if s.listed = s.stalled; s.stalled {
			stalled = append(stalled, s)
		}
	}
	clear(t.summaries[len(stalled):])
	t.summaries = stalled
	t.reader.readAll()

	for i := range t.byEngine {
		t.byEngine[i].reset()
	}
	for _, log := range t.groupLogs {
		*log = runLog{openWindows: log.openWindows} // There may be many groups, so they keep no memory.
	}
	t.groupLogs, t.entries = bounded.Emptied(t.groupLogs), 0
}
