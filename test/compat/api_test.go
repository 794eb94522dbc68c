package compat

import (
	"fmt"
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
)

// exported returns the exported objects of the packages that match a pattern.
func exported(t *testing.T, pattern string) (objects []types.Object) {
	t.Helper()
	for line := range strings.Lines(run(t, "go", "list", "-C", programs.Root, "-export",
		"-f", "{{.ImportPath}} {{.Export}}", pattern)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		open := func(string) (io.ReadCloser, error) { return os.Open(file) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		must(t, err)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				objects = append(objects, pkg.Scope().Lookup(name))
			}
		}
	}
	return objects
}

func TestGoAPI(t *testing.T) {
	var facts []string
	for _, object := range exported(t, "./pkg/...") {
		name := object.Pkg().Name() + "." + object.Name()
		switch object := object.(type) {
		case *types.Const:
			facts = append(facts, "const "+name+" "+spell(object.Type())+" = "+object.Val().ExactString())
		case *types.Var:
			facts = append(facts, "var "+name+" "+spell(object.Type()))
		case *types.Func:
			facts = append(facts, "func "+name+" "+spell(object.Type()))
		case *types.TypeName:
			facts = append(facts, typeFacts(name, object.Type())...)
		}
	}
	wantKept(t, "api.txt", facts)
}

// typeFacts lets a struct gain fields, and any type but an interface gain methods.
func typeFacts(name string, typ types.Type) (facts []string) {
	if fields, ok := typ.Underlying().(*types.Struct); ok {
		facts = append(facts, "type "+name+" struct")
		for field := range fields.Fields() {
			if field.Exported() {
				facts = append(facts, fmt.Sprintf("field %s.%s %s", name, field.Name(), spell(field.Type())))
			}
		}
	} else {
		facts = append(facts, "type "+name+" "+spell(typ.Underlying()))
	}
	if types.Comparable(typ) {
		facts = append(facts, "type "+name+" is comparable")
	}
	for receiver, typ := range map[string]types.Type{name: typ, "*" + name: types.NewPointer(typ)} {
		for method := range types.NewMethodSet(typ).Methods() {
			// What is promoted from another module is that module's to keep.
			if f := method.Obj(); f.Exported() && !strings.HasPrefix(f.Pkg().Path(), "k8s.io/") {
				facts = append(facts, fmt.Sprintf("method (%s).%s %s", receiver, f.Name(), spell(method.Type())))
			}
		}
	}
	return facts
}

// spell leaves out the names of a function's parameters and results, on which no caller depends.
func spell(typ types.Type) string {
	if f, ok := typ.(*types.Signature); ok && f.TypeParams() == nil {
		typ = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(typ, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for variable := range tuple.Variables() {
		variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
	}
	return types.NewTuple(variables...)
}

// No one cluster shows every key and Event reason, so they are read where they are defined.
func TestKeysAndEventReasons(t *testing.T) {
	keyOrReason := regexp.MustCompile(`^[a-z0-9.-]+/[a-z.-]+$|^GPU\w+$`)
	var facts []string
	for _, object := range exported(t, "./internal/names") {
		if c, ok := object.(*types.Const); ok && c.Val().Kind() == constant.String {
			if value := constant.StringVal(c.Val()); keyOrReason.MatchString(value) {
				facts = append(facts, value)
			}
		}
	}
	wantKept(t, "names.txt", facts)
}
