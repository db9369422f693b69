//go:build cgo && linux && (amd64 || arm64)

package conformance

import (
	"debug/dwarf"
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// declarations are what the C compiler made of some headers, read from its debug information.
type declarations struct {
	constants map[string]int64
	types     map[string]dwarf.Type // typedefs, and structs by "struct tag"
}

func declare(t *testing.T, source string, flags ...string) declarations {
	t.Helper()
	object := filepath.Join(t.TempDir(), "declarations.o")
	cmd := cc(t, append(flags, "-g", "-fno-eliminate-unused-debug-types", "-c", "-o", object, "-xc", "-")...)
	cmd.Stdin = strings.NewReader(source)
	run(t, cmd)
	file, err := elf.Open(object)
	must(t, err)
	defer file.Close()
	data, err := file.DWARF()
	must(t, err)

	d := declarations{map[string]int64{}, map[string]dwarf.Type{}}
	for entries := data.Reader(); ; {
		entry, err := entries.Next()
		must(t, err)
		if entry == nil {
			return d
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		switch {
		case entry.Tag == dwarf.TagEnumerator:
			d.constants[name], _ = entry.Val(dwarf.AttrConstValue).(int64)
		case entry.Tag == dwarf.TagTypedef:
			d.types[name], err = data.Type(entry.Offset)
		case entry.Tag == dwarf.TagStructType && name != "":
			d.types["struct "+name], err = data.Type(entry.Offset)
		}
		must(t, err)
	}
}

// exports returns the names that a shared library defines.
func exports(t *testing.T, library string) map[string]bool {
	t.Helper()
	file, err := elf.Open(library)
	must(t, err)
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	must(t, err)
	defined := map[string]bool{}
	for _, s := range symbols {
		defined[s.Name] = s.Section != elf.SHN_UNDEF
	}
	return defined
}

// plain makes deviceID, deviceId and DEVICE_ID the same.
func plain(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func underlying(t dwarf.Type) dwarf.Type {
	switch t := t.(type) {
	case *dwarf.TypedefType:
		return underlying(t.Type)
	case *dwarf.QualType:
		return underlying(t.Type)
	case nil:
		return &dwarf.VoidType{}
	}
	return t
}

// fields returns a record's fields by their plain names, with those of its unnamed members.
func fields(record dwarf.Type) map[string]dwarf.StructField {
	found := map[string]dwarf.StructField{}
	for _, f := range underlying(record).(*dwarf.StructType).Field {
		if f.Name != "" {
			found[plain(f.Name)] = *f
			continue
		}
		for name, inner := range fields(f.Type) {
			inner.ByteOffset += f.ByteOffset
			found[name] = inner
		}
	}
	return found
}

// NVIDIA's names for the fields that we call something else.
var fieldNames = map[string]string{
	"reserved0": "reserved", "struct_size": "size", "GetModuleFunctionTable": "get_module", "SetInjectionNvtxVersion": "set_tool_version",
}

// standsFor reports whether our type can be used in place of theirs. An integer
// stands for an enumeration, void * for any pointer, and a member for its union.
func standsFor(ours, theirs dwarf.Type) bool {
	ours, theirs = underlying(ours), underlying(theirs)
	if union, ok := theirs.(*dwarf.StructType); ok && union.Kind == "union" {
		return ours.Size() == union.Size() &&
			slices.ContainsFunc(union.Field, func(f *dwarf.StructField) bool { return standsFor(ours, f.Type) })
	}
	switch a := ours.(type) {
	case *dwarf.PtrType:
		b, ok := theirs.(*dwarf.PtrType)
		return ok && (is[*dwarf.VoidType](underlying(a.Type)) || standsFor(a.Type, b.Type))
	case *dwarf.FuncType:
		b, ok := theirs.(*dwarf.FuncType)
		return ok && standsFor(a.ReturnType, b.ReturnType) && slices.EqualFunc(a.ParamType, b.ParamType, standsFor)
	case *dwarf.StructType:
		b, ok := theirs.(*dwarf.StructType)
		return ok && a.Size() == b.Size() && slices.EqualFunc(a.Field, b.Field, func(f, g *dwarf.StructField) bool {
			return (plain(f.Name) == plain(g.Name) || f.Name == fieldNames[g.Name]) && f.ByteOffset == g.ByteOffset && standsFor(f.Type, g.Type)
		})
	case *dwarf.ArrayType:
		b, ok := theirs.(*dwarf.ArrayType)
		return ok && a.Count == b.Count && standsFor(a.Type, b.Type)
	case *dwarf.IntType, *dwarf.UintType:
		if is[*dwarf.EnumType](theirs) {
			return ours.Size() == theirs.Size()
		}
	}
	return ours.String() == theirs.String()
}

func is[T dwarf.Type](t dwarf.Type) bool {
	_, ok := t.(T)
	return ok
}
