package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/tempo"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// source refers to the data source that the variable of the same name picks.
func source(kind string) common.DataSourceRef {
	return common.DataSourceRef{Type: &kind, Uid: new("${" + kind + "}")}
}

func choice(name, label, query string) *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(name).Label(label).
		Datasource(source("prometheus")).Query(dashboard.StringOrMap{String: &query}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).IncludeAll(true).AllValue(".*").Current(option("All", "$__all"))
}

func textBox(name, label, value string) *dashboard.TextBoxVariableBuilder {
	return dashboard.NewTextBoxVariableBuilder(name).Label(label).
		DefaultValue(dashboard.StringOrMap{String: &value}).Current(option(value, value))
}

func option(text, value string) dashboard.VariableOption {
	return dashboard.VariableOption{
		Text:  dashboard.StringOrArrayOfString{String: &text},
		Value: dashboard.StringOrArrayOfString{String: &value},
	}
}

func promQL(legend, expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId("A").Datasource(source("prometheus")).
		Expr(expr).LegendFormat(legend).Range()
}

func graph(title, unit, description string) *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(title).Description(description).Datasource(source("prometheus")).
		Span(12).Height(8).Unit(unit).Min(0).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).
			DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
}

func stacked(panel *timeseries.PanelBuilder) *timeseries.PanelBuilder {
	return panel.FillOpacity(60).Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
}

func colour(name string) []dashboard.DynamicConfigValue {
	return []dashboard.DynamicConfigValue{{Id: "color", Value: map[string]string{"mode": "fixed", "fixedColor": name}}}
}

// requests is a table of summary spans. Grafana links each one's id to its trace.
func requests(title, sortBy, threshold, traceQL string) *table.PanelBuilder {
	// Tempo's data source gives every attribute as text, which would sort wrongly.
	var conversions []map[string]string
	for _, part := range []string{"summary.busy", "summary.blocked", "summary.idle", "batch.stalled", "batch.blocked"} {
		conversions = append(conversions, map[string]string{"targetField": "gpu." + part + "_ns", "destinationType": "number"})
	}
	return table.NewPanelBuilder().Title(title).Datasource(source("tempo")).Span(24).Height(9).
		Description("Requests on all GPUs. Click a span to open its trace. Tempo returns the first 100 traces that match, not the worst: raise \""+threshold+"\" to close in on those.").
		WithTarget(tempo.NewDataqueryBuilder().RefId("A").Datasource(source("tempo")).
			QueryType(string(tempo.TempoQueryTypeTraceql)).Query(traceQL).TableType(tempo.SearchTableTypeSpans).Limit(100)).
		WithTransformation(dashboard.DataTransformerConfig{Id: "convertFieldType", Options: map[string]any{"conversions": conversions}}).
		OverrideByRegexp("/_ns$/", []dashboard.DynamicConfigValue{{Id: "unit", Value: "ns"}}).
		SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(sortBy).Desc(true)}).
		Footer(common.NewTableFooterOptionsBuilder().Reducer([]string{})) // the default is null, against the schema
}
