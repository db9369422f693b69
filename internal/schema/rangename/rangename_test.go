package rangename

import (
	"fmt"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
)

const word = "traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestParse(t *testing.T) {
	for name, want := range map[string]string{
		"two  spaces stay":                 `"two  spaces stay" [] 0`,
		"decode " + word:                   `"decode" [0] 0`,
		word:                               `"" [0] 0`,
		word + ";weight=3\tstep 4 " + word: `"step 4" [3 0] 0`,
		"a " + word + ";weight=-1":         `"a ` + word + `;weight=-1" [] 1`,
		"a traceparent= " + word:           `"a traceparent=" [0] 1`,
		"not_a_" + word:                    `"not_a_` + word + `" [] 0`,
		"traceparent=00-" + zeros + "-" + zeros[:16] + "-01": `"traceparent=00-` + zeros + "-" + zeros[:16] + `-01" [] 1`,
	} {
		shown, members, bad := Parse(name)
		weights := []uint64{}
		for _, member := range members {
			weights = append(weights, member.Weight)
		}
		if got := fmt.Sprintf("%q %v %d", shown, weights, bad); got != want {
			t.Errorf("%q gives %s, want %s", name, got, want)
		}
	}
}

const zeros = "00000000000000000000000000000000"

func FuzzFormatUndoesParse(f *testing.F) {
	f.Add("decode " + word + ";weight=7 " + word)
	f.Fuzz(func(t *testing.T, name string) {
		shown, members, _ := Parse(name)
		again, same, _ := Parse(Format(shown, append(members, activity.Member{})...))
		if again != shown || len(same) != len(members) {
			t.Fatalf("%q with %d members came back as %q with %d", shown, len(members), again, len(same))
		}
		for i, member := range members {
			if !member.SpanContext.Equal(same[i].SpanContext) || max(member.Weight, 1) != max(same[i].Weight, 1) {
				t.Errorf("%v came back as %v", member, same[i])
			}
		}
	})
}
