package yson_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// same distinguishes 0 from -0, and treats all NaNs as equal. cmp.Equal takes exponential time on deeply nested lists.
func same(a, b yson.Value) bool {
	switch a := a.(type) {
	case yson.Map:
		b, ok := b.(yson.Map)
		return ok && maps.EqualFunc(a, b, same)
	case yson.List:
		b, ok := b.(yson.List)
		return ok && slices.EqualFunc(a, b, same)
	case yson.Attributed:
		b, ok := b.(yson.Attributed)
		return ok && same(a.Attributes, b.Attributes) && same(a.Value, b.Value)
	case yson.Double:
		b, ok := b.(yson.Double)
		return ok && fmt.Sprintf("%x", a) == fmt.Sprintf("%x", b)
	}
	return a == b
}

var readable = map[string]yson.Value{
	`#`:                          yson.Entity{},
	" \t%true\r\n":               yson.Bool(true),
	`[%false;%nan;%+inf;%-inf]`:  yson.List{yson.Bool(false), yson.Double(math.NaN()), yson.Double(math.Inf(1)), yson.Double(math.Inf(-1))},
	`[-9223372036854775808;+7;]`: yson.List{yson.Int(math.MinInt64), yson.Int(7)},
	`18446744073709551615u`:      yson.Uint(math.MaxUint64),
	`[5.000000;1.;-2e+3;1E-2]`:   yson.List{yson.Double(5), yson.Double(1), yson.Double(-2000), yson.Double(0.01)},
	`[true;a-b.c_1;""]`:          yson.Strings("true", "a-b.c_1", ""),
	`"a \"b\" \\ \n\t\/"`:        yson.String("a \"b\" \\ \n\t/"),
	`"\xD0\xafa\x9z\0\1011"`:     yson.String("Яa\tz\x00A1"),
	`"\u00e9f\U0001F600 é"`:      yson.String("éf😀 é"),
	"\" two\nlines \"":           yson.String(" two\nlines "),
	`{a={};"b c" = [ ] ;}`:       yson.Map{"a": yson.Map{}, "b c": yson.List{}},
	`<a=<>1>[#]`: yson.Attributed{
		Attributes: yson.Map{"a": yson.Attributed{Attributes: yson.Map{}, Value: yson.Int(1)}},
		Value:      yson.List{yson.Entity{}},
	},
}

var unreadable = map[string]string{
	``:                    "line 1, column 1: expected a value, found the end of the text",
	"{\n  a = 1\n  b = 2": `line 3, column 3: expected ";" or "}", found "b"`,
	`{"é": 1}`:            `line 1, column 5: expected "=", found ":"`,
	`{a=1; a=2}`:          "column 7: the map already has this key",
	`{1=2}`:               `expected a key, found "1"`,
	`[;]`:                 `expected a value, found ";"`,
	`[1}`:                 `expected ";" or "]"`,
	`1 2`:                 "expected the end of the text",
	`<><>1`:               `expected a value, found "<"`,
	`["abc]`:              "column 2: the string has no closing quote",
	`"\d"`:                "column 2: unknown escape",
	`"\`:                  "unknown escape",
	`"\x"`:                "unknown escape",
	`"\777"`:              "unknown escape",
	`"\ud800"`:            "unknown escape",
	`9223372036854775808`: "out of range",
	`1e999`:               "out of range",
	`-1u`:                 "expected a number",
	`10Gi`:                "needs quotes",
	`0x1p2`:               "expected a number",
	`-inf`:                "expected a number",
	`%yes`:                "%true or %false",
	"\x01\x02a":           `found "\x01"`,
}

func TestParse(t *testing.T) {
	for text, want := range readable {
		if got, err := yson.Parse(text); !same(want, got) {
			t.Errorf("%q gave %#v, %v; want %#v", text, got, err, want)
		}
	}
	for text, want := range unreadable {
		if got, err := yson.Parse(text); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestFormat(t *testing.T) {
	got, err := yson.Format(yson.Map{
		"z":   yson.List{yson.Double(5), yson.Uint(1), yson.Entity{}, yson.Map{}},
		"a b": yson.String("é\"\\\n\x001\xff"),
		"m":   yson.Attributed{Attributes: yson.Map{"k": yson.Bool(true)}, Value: yson.Int(-1)},
	})
	want := `{
  "a b" = "é\"\\\n\0001\377";
  m = <
    k = %true;
  > -1;
  z = [
    5.0;
    1u;
    #;
    {};
  ];
}
`
	if err != nil || got != want {
		t.Errorf("got %v:\n%s", err, got)
	}
	twice := yson.Attributed{Value: yson.Attributed{Value: yson.Int(1)}}
	for _, v := range []yson.Value{nil, yson.List{nil}, twice} {
		if text, err := yson.Format(v); err == nil {
			t.Errorf("%#v was written as %q", v, text)
		}
	}
}

func TestLimits(t *testing.T) {
	nest := func(depth int, inner string) string {
		return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
	}
	deepest, err := yson.Parse(nest(yson.MaxDepth, ""))
	if err != nil {
		t.Fatal(err)
	}
	roundTrip(t, deepest)
	roundTrip(t, yson.String(strings.Repeat("a", yson.MaxSize-3)))

	for text, want := range map[string]error{
		nest(yson.MaxDepth+1, ""):             yson.ErrTooDeep,
		strings.Repeat("{a=", yson.MaxSize/3): yson.ErrTooDeep,
		strings.Repeat("<a=", yson.MaxSize/3): yson.ErrTooDeep,
		strings.Repeat("a", yson.MaxSize+1):   yson.ErrTooLarge,
	} {
		if _, err := yson.Parse(text); !errors.Is(err, want) {
			t.Errorf("parsing %.10s… gave %v, want %v", text, err, want)
		}
	}

	growsByIndentation, err := yson.Parse(nest(yson.MaxDepth, strings.Repeat("1;", 100_000)))
	if err != nil {
		t.Fatal(err)
	}
	cycle := yson.Map{}
	cycle["self"] = cycle
	for i, c := range []struct {
		tree yson.Value
		want error
	}{
		{yson.List{deepest}, yson.ErrTooDeep},
		{cycle, yson.ErrTooDeep},
		{growsByIndentation, yson.ErrTooLarge},
		{yson.String(strings.Repeat("a", yson.MaxSize)), yson.ErrTooLarge},
	} {
		if _, err := yson.Format(c.tree); !errors.Is(err, c.want) {
			t.Errorf("formatting tree %d gave %v, want %v", i, err, c.want)
		}
	}
}

func TestMerge(t *testing.T) {
	shared := yson.Map{"keep": yson.Int(1), "change": yson.Int(2)}
	base := yson.Map{"a": shared, "b": shared, "list": yson.Strings("x", "y"), "scalar": yson.Int(1), "map": shared}
	patch := yson.Map{"a": yson.Map{"change": yson.Int(3)}, "list": yson.Strings("z"), "scalar": yson.Map{}, "map": yson.Entity{}, "new": yson.Bool(true)}
	want := yson.Map{
		"a":    yson.Map{"keep": yson.Int(1), "change": yson.Int(3)},
		"b":    yson.Map{"keep": yson.Int(1), "change": yson.Int(2)},
		"list": yson.Strings("z"), "scalar": yson.Map{}, "map": yson.Entity{}, "new": yson.Bool(true),
	}
	if diff := cmp.Diff(want, yson.Merge(base, patch)); diff != "" {
		t.Error(diff)
	}
	if len(base) != 5 || shared["change"] != yson.Int(2) {
		t.Errorf("Merge changed its input: %v", base)
	}
}

func roundTrip(t interface{ Fatalf(string, ...any) }, want yson.Value) {
	text, err := yson.Format(want)
	if err != nil || !utf8.ValidString(text) {
		t.Fatalf("Format gave %q, %v", text, err)
	}
	if got, err := yson.Parse(text); !same(want, got) {
		t.Fatalf("%q reads back as %#v, %v; want %#v", text, got, err, want)
	}
}

var anyText = rapid.OneOf(
	rapid.String(),
	rapid.StringOf(rapid.RuneFrom([]rune("\"\\\n\x00 ;=%#{}<>[]x07u-._"))),
	rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }),
)

func drawMap(t *rapid.T, depth int) yson.Map {
	m := yson.Map{}
	for range rapid.IntRange(0, depth).Draw(t, "entries") {
		m[anyText.Draw(t, "key")] = drawValue(t, depth-1)
	}
	return m
}

func drawValue(t *rapid.T, depth int) yson.Value {
	var v yson.Value = yson.Entity{}
	switch rapid.IntRange(0, 7).Draw(t, "type") {
	case 0:
		v = drawMap(t, depth)
	case 1:
		list := yson.List{}
		for range rapid.IntRange(0, depth).Draw(t, "items") {
			list = append(list, drawValue(t, depth-1))
		}
		v = list
	case 2:
		v = yson.String(anyText.Draw(t, "string"))
	case 3:
		v = yson.Int(rapid.Int64().Draw(t, "int"))
	case 4:
		v = yson.Uint(rapid.Uint64().Draw(t, "uint"))
	case 5:
		v = yson.Double(rapid.OneOf(rapid.Float64(), rapid.Map(rapid.Uint64(), math.Float64frombits)).Draw(t, "double"))
	case 6:
		v = yson.Bool(rapid.Bool().Draw(t, "bool"))
	}
	if rapid.IntRange(0, 5).Draw(t, "attributes") == 5 {
		return yson.Attributed{Attributes: drawMap(t, depth), Value: v}
	}
	return v
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { roundTrip(t, drawValue(t, 5)) })
}

func FuzzParse(f *testing.F) {
	for text := range readable {
		f.Add(text)
	}
	for text := range unreadable {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := yson.Parse(text)
		if err != nil {
			return
		}
		if _, err := yson.Format(v); !errors.Is(err, yson.ErrTooLarge) {
			roundTrip(t, v)
		}
	})
}
