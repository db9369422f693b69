package opspec

import (
	"reflect"
	"slices"
	"testing"

	"github.com/otelgpu/go-otelgpu/activity"
)

// A field that Same forgot would be shown with another operation's value.
func TestSameComparesEveryFieldThatALaunchRepeats(t *testing.T) {
	ignored := []string{"Start", "End", "Correlation", "Bytes", "Attributes"}
	for field := range reflect.TypeFor[activity.Op]().Fields() {
		var a, b activity.Op
		value := reflect.ValueOf(&b).Elem().FieldByIndex(field.Index)
		if value.Kind() == reflect.Array {
			value = value.Index(value.Len() - 1)
		}
		switch value.Kind() {
		case reflect.String:
			value.SetString("gemm")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		default:
			value.Set(reflect.ValueOf(1).Convert(value.Type()))
		}
		if got, want := Same(&a, &b), slices.Contains(ignored, field.Name); got != want {
			t.Errorf("with another %s, Same is %v", field.Name, got)
		}
	}
}
