package correlate

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
)

const accountCacheSize = 1 << 13

// An Account is what GPU time is charged to. Its exported fields never change, and their
// text is valid UTF-8 within the limits. Any of them may be empty.
type Account struct {
	Name   string // of the scope, with N in place of a counter such as that in "step 812"
	Phase  string
	Labels []activity.Label // sorted by key

	// Key is equal for two accounts exactly if the fields above are. Equal accounts mostly,
	// but not always, share one Account.
	Key string

	serial uint32
	split  accountSplit
}

// A Usage is the part of a device's busy time that is charged to one account.
type Usage struct {
	Account *Account
	Time    int64
}

// accounts hands out the Account for each scope and member.
type accounts struct {
	anomalies anomaly.Counts
	byText    map[string]*Account // by the text that the source gave
	text      []byte
	none      Account // of a scope with no name and no labels
}

func newAccounts(anomalies anomaly.Counts) *accounts {
	return &accounts{anomalies: anomalies, byText: map[string]*Account{}, none: Account{Key: string(appendAccount(nil, "", "", nil))}}
}

// counterPattern matches a number that stands by itself. It would give every scope an account of its own.
var counterPattern = regexp.MustCompile(`([ #=])[0-9]+\b`)

// ofScope returns the account of a scope. The name may be nil.
func (set *accounts) ofScope(name *Name, labels []activity.Label) *Account {
	if name == nil {
		return set.derive(&set.none, "", "", labels)
	}
	if name.accountName == "" {
		name.accountName = CleanText(counterPattern.ReplaceAllString(name.Text, "${1}N"), MaxShortNameBytes)
	}
	return set.derive(&set.none, name.accountName, "", labels)
}

// A latestAccount spares a member the lookup of its account while that stays the same.
type latestAccount struct {
	scope, account *Account
	labels         []activity.Label // as the source gave them
}

func (l *latestAccount) get(set *accounts, scope *Account, m *activity.Member) *Account {
	sameLabels := len(l.labels) == len(m.Labels) && (len(m.Labels) == 0 || &l.labels[0] == &m.Labels[0])
	if l.scope != scope || !sameLabels || l.account.Phase != m.Phase {
		*l = latestAccount{scope, set.derive(scope, "", rangename.Clip(m.Phase, rangename.MaxKeyBytes), m.Labels), m.Labels}
	}
	return l.account
}

// derive returns the account that adds a name, a phase and labels to a base.
func (set *accounts) derive(base *Account, name, phase string, labels []activity.Label) *Account {
	if name == "" && phase == "" && len(labels) == 0 {
		return base
	}
	labels = rangename.ClipLabels(labels)
	set.text = appendAccount(binary.AppendUvarint(set.text[:0], uint64(base.serial)), name, phase, labels)
	if found := set.byText[string(set.text)]; found != nil {
		return found
	}
	a := &Account{
		Name: base.Name + name, Phase: set.clean(phase, rangename.MaxKeyBytes), Labels: slices.Clone(base.Labels), serial: lastSerial.Add(1),
	}
	for _, label := range labels {
		set.addLabel(a, activity.Label{Key: set.clean(label.Key, rangename.MaxKeyBytes), Value: set.clean(label.Value, rangename.MaxValueBytes)})
	}
	a.Key = string(appendAccount(nil, a.Name, a.Phase, a.Labels))
	if len(set.byText) == accountCacheSize {
		clear(set.byText)
	}
	set.byText[string(set.text)] = a
	return a
}

func (set *accounts) addLabel(a *Account, label activity.Label) {
	i, found := slices.BinarySearchFunc(a.Labels, label.Key, func(l activity.Label, key string) int { return strings.Compare(l.Key, key) })
	switch {
	case label.Key == "" || label.Value == "":
	case found:
		a.Labels[i] = label
	case len(a.Labels) < rangename.MaxLabels:
		a.Labels = slices.Insert(a.Labels, i, label)
	default:
		set.anomalies.Add(anomaly.LabelLimit, 1)
	}
}

func (set *accounts) clean(text string, limit int) string {
	if len(text) > limit {
		set.anomalies.Add(anomaly.LabelLimit, 1)
	}
	// A character that was clipped in half becomes longer here, and so is cut off whole.
	return strings.Clone(CleanText(rangename.Clip(text, limit), limit))
}

func appendAccount(b []byte, name, phase string, labels []activity.Label) []byte {
	b = appendText(appendText(b, name), phase)
	for _, label := range labels {
		b = appendText(b, rangename.Clip(label.Key, rangename.MaxKeyBytes))
		b = appendText(b, rangename.Clip(label.Value, rangename.MaxValueBytes))
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}
