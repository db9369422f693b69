package analysis

import (
	"cmp"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
)

// Past this cap, the accounts with least time add up in one row.
const maxAccounts = 4096

// Usage says who used the busy time of all devices, unsampled work included.
type Usage struct {
	Accounts []correlate.Usage // most time first
	Other    int64
	Total    int64
}

// HasLabels reports whether the program gave any work a label or a phase. Without them the
// accounts say no more than the names of its scopes.
func (u *Usage) HasLabels() bool {
	return slices.ContainsFunc(u.Accounts, func(a correlate.Usage) bool { return len(a.Account.Labels) > 0 || a.Account.Phase != "" })
}

// Top returns the first n accounts, and the time of the rest.
func (u *Usage) Top(n int) ([]correlate.Usage, Rest[int64]) {
	n = min(n, len(u.Accounts))
	rest := Rest[int64]{u.Other, uint64(len(u.Accounts) - n), u.Other > 0}
	for _, a := range u.Accounts[n:] {
		rest.Total += a.Time
	}
	return u.Accounts[:n], rest
}

type usageBuilder struct {
	accounts bounded.Top[string, *correlate.Account]
}

func (b *usageBuilder) add(usage []correlate.Usage) {
	b.accounts.Limit = maxAccounts
	for _, u := range usage {
		*b.accounts.Add(u.Account.Key, u.Time) = u.Account
	}
}

func (b *usageBuilder) build() Usage {
	u := Usage{Other: b.accounts.Total(), Total: b.accounts.Total()}
	for _, e := range b.accounts.Entries() {
		u.Accounts = append(u.Accounts, correlate.Usage{Account: e.Value, Time: e.Weight})
		u.Other -= e.Weight
	}
	slices.SortFunc(u.Accounts, func(a, b correlate.Usage) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Account.Key, b.Account.Key))
	})
	return u
}
