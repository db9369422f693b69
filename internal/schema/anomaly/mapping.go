package anomaly

// Reasons of the mapper.
var (
	BadTimestamps = define("bad_timestamps", Operations,
		"An operation had no timing, ended before it began, or lasted implausibly long.",
		"CUPTI gives no timing when device memory is short: leave it a few hundred megabytes.")
	Unowned = define("unowned", Operations,
		"Work was launched outside every scope, or by a library's own thread. It shows in metrics alone.",
		"Launch it inside otelgpu.Do, or use WithImplicitScopes or WithProcessAttribution.")
	RateLimited = define("rate_limited", Operations,
		"Sampled scopes came faster than the rate limit allows, even as bare totals.",
		"Sample fewer requests, or raise the span rate limit.")
	SharesDropped = define("shares_dropped", Records,
		"Shares, one for each member of each batch, are in no span: they came faster than the rate limit allows, or the work was reported long after its batch.",
		"Sample fewer requests, or raise the span rate limit.")
	MembersLeftOut = define("members_left_out", Records,
		"A batch had more than 16,384 members, or they took more than 4 MiB. The others got no spans for it, and still took their share.",
		"Name those that are not sampled as one member, traceparent=none, with the sum of their weights.")
	LabelLimit = define("label_limit", Events,
		"Work had more than 8 labels, a key or phase of more than 64 bytes, or a value of more than 128. The rest was cut off.",
		"Use fewer and shorter labels.")
	MarkLimit = define("mark_limit", Records,
		"A span had more than 128 marks. At the default detail: a scope had, or its trace had no budget left for them.",
		"Make fewer marks, or put them inside ranges and keep all detail.")
	OpenScopeMemory = define("open_scope_memory", Events,
		"The scopes that were open at once reached their memory cap, so one was folded further than its trace needed. Its totals are whole.",
		"None is needed unless you miss the detail; then sample fewer requests, or lower the span limit of a trace.")
	NoLaunch = define("no_launch", Events,
		"An operation's launch was not recorded, so its owner is unknown.",
		"This is normal for work queued before capture began. Otherwise look for lost records.")
	BeforeLaunch = define("before_launch", Events,
		"An operation seems to start before its launch, since device time is only estimated on the host clock.",
		"None is needed: its owner is right, and its times are kept as reported.")
	Late = define("late", Events,
		"An operation arrived after its time was settled. It counts in a further summary, which may miss blocked time.",
		"None is needed unless it is frequent; then look for forced_watermark.")
	ForcedWatermark = define("forced_watermark", Events,
		"Records were held back for a minute, or until the memory cap, and mapping went on without them.",
		"Look for a very long or hung kernel: CUPTI holds back every record that shares its buffer.")
	UnmatchedRangeEnd = define("unmatched_range_end", Events,
		"A range was popped or ended that was not open.",
		"Pair each pop with a push on the same thread and domain. Ranges older than the capture also count here.")
	UnclosedRange = define("unclosed_range", Events,
		"A range was still open when capture ended, or when too many others were open.",
		"Pop every push and end every start, on error paths too.")
	BadContext = define("bad_traceparent", Events,
		"A range's name had a traceparent word that is not valid, so that request got none of its work.",
		"Write traceparent=00-<32 hex digits>-<16 hex digits>-<flags>, or traceparent=none, with optional parameters such as ;weight=N.")
)
