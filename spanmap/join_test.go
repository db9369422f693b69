package spanmap

import (
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

func TestSpansLeaveWhenTheWatermarkPassesTheirWork(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	h.launch(us, "k", ms, 40*ms)
	h.pop(10 * us)
	if s.deliver(30*ms, 50*ms); len(s.spans) != 0 || s.Stats().Pending != 1 {
		t.Errorf("blocked time cannot be known yet, but got:\n%s", s.spans)
	}
	if s.deliver(40*ms+5*ms, 70*ms); len(s.spans) != 2 {
		t.Errorf("got:\n%s", s.spans)
	}
}

func TestGraphNodesAfterTheirScopeGetAFurtherSummary(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	h.push(us, "decode")
	graph := h.call("cudaGraphLaunch", 2*us, 3*us)
	h.pop(4 * us)
	h.pop(5 * us)
	s.op(graph, "first", 10*us, 20*us)
	s.deliver(sec, sec)
	s.op(graph, "second", 20*us, 30*us)
	s.op(graph, "third", 30*us, 59*sec)
	s.deliver(60*sec, 60*sec)
	s.end().want(t, `
		request 1
		  decode
		    first by id
		    second by id
		    third by id
		  gpu summary
		  gpu summary late=true`)
	s.wantAnomalies(anomaly.Counts{"late": 2})
}

func TestBufferHeldBackPastTheForcedWatermark(t *testing.T) {
	for name, c := range map[string]struct {
		wait       int64
		maxPending int
	}{
		"after a minute": {wait: 70 * sec, maxPending: 1 << 19},
		"at the cap":     {wait: 5 * sec, maxPending: 20},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, withMaxPending(c.maxPending))
			h := s.thread(1)
			h.do(ms, request(1))
			h.push(2*ms, "outer")
			h.push(3*ms, "inner")
			h.launch(4*ms, "long", 5*ms, c.wait)
			h.pop(6 * ms)
			h.launch(7*ms, "short", 8*ms, 9*ms)
			h.pop(10 * ms)
			h.pop(11 * ms)
			release := s.withhold()
			for at := 100 * ms; at < c.wait; at += 100 * ms {
				h.do(at, request(2))
				h.launch(at+us, "other", at+10*us, at+20*us).Device = 1
				h.pop(at + 30*us)
				s.deliver(0, at+ms)
				if s.correlator.Backlog() > c.maxPending {
					t.Fatalf("%d events are pending", s.correlator.Backlog())
				}
			}
			if len(s.spans.in(request(2))) == 0 {
				t.Error("one buffer held back all other requests")
			}
			release()
			s.deliver(c.wait+sec, c.wait+sec)
			s.end().in(request(1)).want(t, `
				request 1
				  outer
				    inner
				      long by id
				    short by id
				  gpu summary late=true`)
			s.wantAnomalies(anomaly.Counts{"forced_watermark": 1, "late": 2})
		})
	}
}

func TestBlockingCopyIsRecordedAfterItsTimeWasSettled(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	h.push(us, "upload")
	s.op(s.lastID+1, "", 10*us, 200*ms).Kind = activity.Memcpy
	s.deliver(181*ms, 201*ms)
	h.call("cudaMemcpy", 2*us, 202*ms)
	h.pop(203 * ms)
	h.pop(204 * ms)
	s.deliver(280*ms, 300*ms)
	all := s.end()
	all.want(t, `
		request 1
		  upload
		    cudaMemcpy
		    Memcpy by id
		  gpu summary`)
	if got := all.sum(attr.SummaryCPUWait); got != 202*ms-2*us {
		t.Errorf("the CPU waited %d ns", got)
	}
}

func TestSlowGraphLaunchIsRecordedInABufferThatIsHeldBack(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	graph := h.call("cudaGraphLaunch", us, 90*ms)
	h.pop(91 * ms)
	s.op(graph, "last", 20*us, 5*sec)
	release := s.withhold()
	s.op(graph, "first", 10*us, 20*us)
	s.deliver(60*ms, 100*ms)
	s.deliver(60*ms, 5*sec)
	release()
	s.deliver(6*sec, 6*sec)
	s.end().want(t, `
		request 1
		  cudaGraphLaunch
		  gpu summary
		  first by id
		  last by id`)
	s.wantAnomalies(anomaly.Counts{})
}

func TestClaimOutranksTheClock(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	h.launch(25*us, "stamped during the next request", 30*us, 31*us)
	lost := h.launch(2*us, "call lost", 32*us, 33*us).Correlation
	s.batch.Calls = s.batch.Calls[:1]
	h.pop(10 * us)
	h.do(20*us, request(2))
	h.launch(26*us, "scope unknown", 34*us, 35*us)
	s.batch.Claims[len(s.batch.Claims)-1].Range = lost + 100
	h.pop(40 * us)
	s.end().want(t, `
		request 1
		  gpu summary
		  stamped during the next request by id
		  call lost by id
		gpu window
		  gpu summary
		  scope unknown by none`)
}

func TestCorrelationIDComesRoundAgain(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	reused := h.call("cudaGraphLaunch", us, 2*us)
	s.op(reused, "old", 5*us, 6*us)
	h.pop(10 * us)
	s.deliver(sec, sec)

	h.do(2*sec, request(2))
	s.lastID = reused - 1
	h.launch(2*sec+us, "new", 2*sec+5*us, 2*sec+6*us)
	h.pop(3 * sec)
	s.end().in(request(2)).want(t, `
		request 2
		  gpu summary
		  new by id`)
}

func TestOddTimestamps(t *testing.T) {
	s := newScript(t)
	h := s.thread(1)
	h.do(0, request(1))
	h.launch(us, "inverted", 9*us, 8*us)
	h.launch(2*us, "untimed", -epoch, -epoch)
	h.launch(100*us, "early", 50*us, 60*us)
	h.launch(200*us, "empty", 210*us, 210*us)
	h.pop(ms)
	s.batch.Losses = []activity.Loss{{Reason: "bad_timestamps", Count: 3}, {Reason: "theirs", Count: 5}}
	summary := s.end().ofType(attr.TypeSummary).only(t)
	if summary.Start != epoch+50*us || summary.End != epoch+210*us || s.Stats().Seen != 7 {
		t.Errorf("got %+v and %+v", summary, s.Stats())
	}
	s.wantAnomalies(anomaly.Counts{"bad_timestamps": 5, "before_launch": 1, "theirs": 5})
}
