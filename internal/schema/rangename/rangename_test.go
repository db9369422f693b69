package rangename

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

const (
	parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	word   = "traceparent=" + parent
	zeros  = "00000000000000000000000000000000"
)

func describeContext(sc trace.SpanContext) string {
	if !sc.IsValid() {
		return "none"
	}
	return strings.TrimSpace(sc.TraceFlags().String() + " " + sc.TraceState().String())
}

func describe(p Parsed) string {
	text := fmt.Sprintf("%q", p.Name)
	switch {
	case len(p.Members) > 0:
		text += fmt.Sprintf(" batch %q %v", p.Scope.BatchID, p.Scope.Labels)
	case p.IsScope:
		text += fmt.Sprintf(" under %s %v", describeContext(p.Scope.Parent), p.Scope.Labels)
	}
	for _, m := range p.Members {
		text += fmt.Sprintf(" (%s %d %q %v %t)", describeContext(m.SpanContext), m.Weight, m.Phase, m.Labels, m.Done)
	}
	return text + strings.Repeat(" malformed", p.Malformed)
}

var names = map[string]string{
	"two  spaces stay":                 `"two  spaces stay"`,
	"label.a=b batch.id=1":             `"label.a=b batch.id=1"`,
	"decode " + word:                   `"decode" under 01 []`,
	word + ";weight=2;colour=red;bare": `"" under 01 []`,
	"idle " + Nobody:                   `"idle" under none []`,
	word[:len(word)-1] + "3":           `"" under 03 []`,
	word[:len(word)-1] + "2":           `"" under 02 []`,

	"decode " + word + ", op_id = 7":                      `"decode, op_id = 7" under 01 []`,
	word + ";phase=decode, seq = 1":                       `"seq = 1" batch "" [] (01 0 "decode" [] false)`,
	word + ";tracestate=a%3D1%2Cb%3D2":                    `"" under 01 a=1,b=2 []`,
	word + ";tracestate=%00":                              `"" under 01 []`,
	"label.a=1 " + word + ";label.b%20c=x%3By+%zz label.": `"label." under 01 [{a 1} {b c x%3By+%zz}]`,

	word + ";weight=3\tstep 4 " + word:                   `"step 4" batch "" [] (01 3 "" [] false) (01 0 "" [] false)`,
	"step batch.id=e%200 label.model=llama " + word:      `"step" batch "e 0" [{model llama}] (01 0 "" [] false)`,
	"batch.id= " + word:                                  `"" batch "" [] (01 0 "" [] false)`,
	word + ";phase=prefill;label.t=a%3Bb;weight=512":     `"" batch "" [] (01 512 "prefill" [{t a;b}] false)`,
	Nobody + ";weight=3":                                 `"" batch "" [] (none 3 "" [] false)`,
	Nobody + ";phase=decode " + word + ";done":           `"" batch "" [] (none 0 "decode" [] false) (01 0 "" [] true)`,
	"a " + word + ";weight=-1":                           `"a ` + word + `;weight=-1" malformed`,
	"a " + word + ";phase=p;weight=x":                    `"a ` + word + `;phase=p;weight=x" malformed`,
	"a traceparent= " + word:                             `"a traceparent=" under 01 [] malformed`,
	"headers={" + word + "}":                             `"headers={` + word + `}"`,
	"traceparent=00-" + zeros + "-" + zeros[:16] + "-01": `"traceparent=00-` + zeros + "-" + zeros[:16] + `-01" malformed`,
}

func TestParse(t *testing.T) {
	var parser Parser
	for range 2 { // The second time, it remembers the parameters.
		for name, want := range names {
			if got := describe(parser.Parse(name)); got != want {
				t.Errorf("%q gives\n%s, want\n%s", name, got, want)
			}
		}
	}
}

func TestWhatAParserRemembersChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	endings := []string{"", "", "", ",", ",,", ";weight=2", ";weight=22", ";weight=x", ";phase=a", ";phase=a,", ";phase=a,,", ";done"}
	var parser Parser
	for range 3000 {
		words := []string{"step"}
		for n := range random.IntN(5) {
			context := fmt.Sprintf("00-%032x-%016x-01", n, n) // The first is not valid.
			words = append(words, contextPrefix+[]string{context, context, noContext}[random.IntN(3)]+endings[random.IntN(len(endings))])
		}
		name := strings.Join(words, " ") + []string{"", " "}[random.IntN(2)]
		if got, want := parser.Parse(name), Parse(name); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gave\n%+v, want\n%+v", name, got, want)
		}
	}
}

func TestMembersPastTheLimitKeepTheirWeight(t *testing.T) {
	name := strings.Repeat(word+";weight=2;phase=decode ", MaxMembers+100) + word + ";weight=500;phase=prefill " + word + ";done"
	got := Parse(name)
	want := []*activity.Member{{Weight: 200, Phase: "decode"}, {Weight: 500, Phase: "prefill"}}
	if rest := got.Members[MaxMembers:]; got.LeftOut != 101 || !reflect.DeepEqual(rest, want) {
		t.Errorf("%d were left out, as %+v", got.LeftOut, rest)
	}
}

func TestValuesCannotAddWords(t *testing.T) {
	hostile := "x " + word + ";weight=9;done,\n" + strings.Repeat("%", 1000)
	labels := []activity.Label{{Key: hostile, Value: hostile}}
	name := FormatScope("step", &activity.Scope{BatchID: hostile, Labels: labels, Members: []activity.Member{{Phase: hostile, Labels: labels}}})
	got := Parse(name)
	if m := got.Members; got.Name != "step" || len(m) != 1 || m[0].Done || m[0].Weight != 0 ||
		m[0].Labels[0].Value != hostile[:MaxValueBytes+1] || len(name) > 2000 {
		t.Errorf("%q gives %s", name, describe(got))
	}
}

func TestFormatKeepsMembersWithNoTrace(t *testing.T) {
	traced := activity.Member{SpanContext: ParseTraceparent(parent)}
	if got, want := Format("step", traced, activity.Member{Weight: 3}), "step "+word+" traceparent=none;weight=3"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := Format("step", activity.Member{Weight: 3}); got != "step" {
		t.Errorf("with no context at all, got %q", got)
	}
}

func TestNothingParsedSharesMemoryWithTheName(t *testing.T) {
	var parser Parser
	for name, want := range names {
		if !strings.Contains(name, contextPrefix) {
			continue
		}
		buffer := []byte(name)
		got := parser.Parse(unsafe.String(&buffer[0], len(buffer)))
		clear(buffer)
		if describe(got) != want || describe(parser.Parse(name)) != want {
			t.Errorf("once its memory was reused, %q gave %s", name, describe(got))
		}
	}
}

func TestMembersDoNotKeepTheirWords(t *testing.T) {
	heap := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const count, wordBytes = 200, 64 << 10
	name, before := word+";phase=decode;label.prompt="+strings.Repeat("x", wordBytes), heap()
	var kept []*activity.Member
	for range count {
		kept = append(kept, Parse(name).Members...)
	}
	if grown := heap() - before; grown > count*wordBytes/10 || len(kept) != count {
		t.Errorf("%d members keep %d bytes", len(kept), grown)
	}
	runtime.KeepAlive(kept)
}

func wholeScope(p Parsed) *activity.Scope {
	for _, m := range p.Members {
		p.Scope.Members = append(p.Scope.Members, *m)
	}
	return &p.Scope
}

func FuzzFormatUndoesParse(f *testing.F) {
	for name := range names {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		first := Parse(name)
		if !first.IsScope {
			return
		}
		// Formatting leaves out what has no effect, so only its own output must come back the same.
		formatted := FormatScope("step", wholeScope(first))
		second := Parse(formatted)
		if again := FormatScope(second.Name, wholeScope(second)); again != formatted || len(second.Members) != len(first.Members) {
			t.Errorf("%q came back as %q", formatted, again)
		}
	})
}

func FuzzTraceparentAgreesWithTheSDK(f *testing.F) {
	for _, text := range []string{parent, parent + "-x", "01" + parent[2:] + "-x", "01" + parent[2:] + "x", "ff" + parent[2:], strings.ToUpper(parent), parent[:54]} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": text})
		got, want := ParseTraceparent(text), trace.SpanContextFromContext(ctx)
		// The SDK refuses flags that it does not know, and lets version 00 end in a dash.
		if known := len(text) < traceparentBytes || text[53:55] <= "03" && !strings.HasSuffix(text, "-"); known && !got.Equal(want) {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	})
}
