package spanmap

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

// An SDK never forgets a series, and by default allows an instrument 2,000. So the first
// accounts get a series whatever their time, and the rest of the room is kept for those that
// come later and use at least one part in so many of a device's second.
const (
	maxFirstUsageSeries, maxUsageSeries = 1000, 1700
	usageEarningShare                   = 20

	// So many accounts with no series are added up in each period, to see if they earn one.
	maxUsageCandidates = 1 << 12
)

// overflowKey marks the series that has all the others, as it does in the SDK.
const overflowKey attribute.Key = "otel.metric.overflow"

// A usageSeries gathers the time of one account on one device.
type usageSeries struct {
	account *correlate.Account // nil for the overflow series
	time    int64

	description *correlate.Description // that for which the options were made
	options     []metric.AddOption
}

// A usageSeriesSet gathers one device's busy time by account.
type usageSeriesSet struct {
	count      *int // of the series of all devices
	series     map[string]*usageSeries
	changed    []*usageSeries // exactly those whose time is not zero
	candidates map[string]int64
	overflow   usageSeries
	total      int64
}

func newUsageSeriesSet(count *int) *usageSeriesSet {
	return &usageSeriesSet{count: count, series: map[string]*usageSeries{}, candidates: map[string]int64{}}
}

func (set *usageSeriesSet) add(u correlate.Usage) {
	s := set.series[u.Account.Key]
	if s == nil {
		s = &set.overflow
		if set.earnsSeries(u) {
			s = &usageSeries{account: u.Account}
			set.series[u.Account.Key] = s
			*set.count++
		}
	}
	if s.time == 0 {
		set.changed = append(set.changed, s)
	}
	s.time += u.Time
	set.total += u.Time
}

func (set *usageSeriesSet) earnsSeries(u correlate.Usage) bool {
	if *set.count < maxFirstUsageSeries || *set.count >= maxUsageSeries {
		return *set.count < maxFirstUsageSeries
	}
	time, known := set.candidates[u.Account.Key]
	if time += u.Time; known || len(set.candidates) < maxUsageCandidates {
		set.candidates[u.Account.Key] = time
	}
	return time >= publishPeriod/usageEarningShare
}

// drain publishes each series that has changed, and returns the sum of their times.
func (set *usageSeriesSet) drain(publish func(*usageSeries)) (total int64) {
	for _, s := range set.changed {
		publish(s)
		s.time = 0
	}
	total, set.total, set.changed = set.total, 0, set.changed[:0]
	clear(set.candidates)
	return total
}

func (s *usageSeries) attributes() spanattr.List {
	if s.account == nil {
		return spanattr.List{overflowKey.Bool(true)}
	}
	list := spanattr.Labels(nil, s.account)
	if s.account.Name != "" {
		list = append(list, attr.ScopeName.String(s.account.Name))
	}
	if s.account.Phase != "" {
		list = append(list, attr.BatchPhase.String(s.account.Phase))
	}
	return list
}
