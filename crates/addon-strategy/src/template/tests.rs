use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: a.io/v1\nkind: Db\n";

/// The Addon's version and its parameter `p` are `value`.
fn render(source: &str, value: &str) -> Result<Value, String> {
    let addon = Addon::deserialize(json!({
        "metadata": {
            "name": "db", "namespace": "team", "labels": {"a.io/tier": "gold"},
            "annotations": {"note": "two\nlines", "ocm-controllers.io/instances": "[]"},
        },
        "spec": {"version": value, "externalAddress": "db.example", "strategy": {"name": "s"}, "parameters": {"p": value, "both": "addon"}},
        "status": {"phase": "Up"},
    }));
    let defaults =
        [("both", "strategy"), ("default", "d")].map(|(key, value)| (key.into(), value.into()));
    Compiled::new(source)
        .and_then(|compiled| compiled.render(&addon?, &defaults.into()))
        .map(Value::from)
        .map_err(|error| format!("{error:#}"))
}

fn spec(body: &str, value: &str) -> Result<Value, String> {
    render(&format!("{HEAD}spec: {body}\n"), value).map(|manifest| manifest["spec"].clone())
}

#[test]
fn the_supported_subset_works_as_in_go() {
    for (body, wanted) in [
        (
            "{{.Name}}.{{ .ObjectMeta.Namespace }}/{{$.Spec.Strategy.Name}}",
            json!("db.team/s"),
        ),
        (
            "{{.Spec.ExternalAddress}}:{{.Status.Phase}}",
            json!("db.example:Up"),
        ),
        (
            "{{.Spec.Parameters.both}}-{{(.Spec.Parameters).default}}",
            json!("addon-d"),
        ),
        (r#"{{index .Labels "a.io/tier"}}"#, json!("gold")),
        (
            r#"a{{.Labels.none}}{{index .Annotations "ocm-controllers.io/instances"}}b"#,
            json!("ab"),
        ),
        ("{a: {{.Labels.none}} , b: [1]}", json!({"b": [1]})),
        ("a  {{- /* no */ -}}  b", json!("ab")),
        (
            r#"{{if eq .Spec.Version "v0" "v1"}}a{{else}}b{{end}}"#,
            json!("a"),
        ),
        (
            r#"{{if .Labels.none}}a{{else if ne .Name "db"}}b{{else}}c{{end}}"#,
            json!("c"),
        ),
        ("{{if and .Labels (not .Labels.none)}}a{{end}}", json!("a")),
        (
            r#"{{with .Spec}}{{or .Parameters.none "latest"}}{{end}}"#,
            json!("latest"),
        ),
        ("{{with .Spec.Version}}{{.}}{{end}}", json!("v1")),
        (
            "[{{range .Spec.Parameters}}{{.}},{{end}}]",
            json!(["addon", "d", "v1"]),
        ),
        (
            "{{range $k, $v := .Labels}}\n  {{$k}}: {{index $.Labels $k}}{{end}}",
            json!({"a.io/tier": "gold"}),
        ),
        (
            r#"{{.Name | printf "%s/%v%%" .Namespace}}"#,
            json!("team/db%"),
        ),
        (r#"{{printf "{%s: %q}" .Name "1"}}"#, json!({"db": "1"})),
    ] {
        assert_eq!(spec(body, "v1"), Ok(wanted), "{body}");
    }
}

#[test]
fn scalars_are_typed_as_by_kubectl_unless_quoted() {
    for (text, typed) in [
        ("yes", json!(true)),
        ("Off", json!(false)),
        ("TRUE", json!(true)),
        ("N", json!(false)),
        ("1.10", json!(1.1)),
        ("2.0", json!(2)),
        ("-3", json!(-3)),
        ("0644", json!(420)),
        ("0x1F", json!(31)),
        ("1_000", json!(1000)),
        ("1e3", json!(1000)),
        ("null", Value::Null),
        ("", Value::Null),
        ("1.2.3", json!("1.2.3")),
        ("2027-01-01", json!("2027-01-01")),
        ("nan", json!("nan")),
    ] {
        assert_eq!(spec(text, ""), Ok(typed.clone()), "{text}");
        assert_eq!(spec("{{.Spec.Version}}", text), Ok(typed), "{text}");
        assert_eq!(spec("'{{.Spec.Version}}'", text), Ok(json!(text)));
        assert_eq!(
            spec("!!str {{.Spec.Version}}0", text),
            Ok(json!(format!("{text}0")))
        );
    }
}

#[test]
fn only_content_of_the_first_document_is_kept() {
    let source = format!(
        "---\n{HEAD}metadata: {{name: a, namespace: b, labels: {{c: d}}}}\nstatus: {{e: f}}\n\
         spec: {{a: &a {{x: 1}}, b: {{<<: *a, z: 1, z: 2}}}}\n---\nkind: [Other\n"
    );
    let wanted =
        json!({"metadata": {"labels": {"c": "d"}}, "spec": {"a": {"x": 1}, "b": {"x": 1, "z": 2}}});
    assert_eq!(render(&source, ""), Ok(wanted));
}

fn assert_stays_text(value: &str) {
    let body = r#"
  bare: {{.Spec.Version}}
  flow: [{{.Spec.Version}}, {k: {{.Spec.Parameters.p}} }]
  single: '{{.Spec.Version}}'
  double: "{{.Spec.Version}}"
  quoted: {{$q := printf "%q" .Spec.Version}}{{$q}}
  block: |-
    {{.Spec.Version}} {{printf "%q" .Spec.Version}}
  keys: { {{.Spec.Version}}: 1 }"#;
    let wanted = json!({
        "bare": value, "flow": [value, {"k": value}], "single": value, "double": value, "quoted": value,
        "block": format!("{value} {}", json!(value)), "keys": {value: 1},
    });
    assert_eq!(spec(body, value), Ok(wanted));
}

#[test]
fn an_addons_value_stays_text() {
    for value in [
        "v1+b&<c>",
        r#"a", admin: "true"#,
        "a', admin: 'true",
        "a}, admin: {b: c",
        "{admin: true}",
        "[a]",
        "a: b",
        "a # b",
        "*a",
        "&a b",
        "!!binary YQ==",
        "- a",
        "---",
        "<<",
        "oN",
        "12e4567",
        "|",
        r"a\nb\",
        " a\t",
        "{{.Name}}",
        "%s",
    ] {
        assert_stays_text(value);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn any_punctuation_stays_text(value in proptest::sample::subsequence(r#"a"' :#,{}[]\&*!|>%@`?é"#.chars().collect::<Vec<_>>(), 1..12).prop_shuffle()) {
        assert_stays_text(&String::from_iter(value));
    }

    #[test]
    fn no_source_causes_a_panic(parts in proptest::collection::vec(proptest::sample::select(vec![
        "{{", "{{", "}}", "}}", " ", "(", ")", "|", ".", "$", ":=", ",", ".Spec", "\"\\ue000\"", "\"é%\"", "if", "else", "end", "range", "printf", "eq", "index", "nil", "1", "\n", "é",
    ]), 0..12)) {
        drop(spec(&parts.concat(), "v"));
    }
}

#[test]
fn an_addon_chooses_neither_kind_nor_fields() {
    for (source, value, cause) in [
        (
            "apiVersion: v1\nkind: {{.Spec.Version}}",
            "Secret",
            "kind must not depend",
        ),
        (
            "apiVersion: {{.Spec.Version}}/v1\nkind: Db",
            "b.io",
            "apiVersion must not depend",
        ),
        (
            "apiVersion: v1\nkind: {{if eq .Spec.Version \"s\"}}Secret{{else}}Db{{end}}",
            "s",
            "v1 Db became v1 Secret",
        ),
        (
            &format!("{HEAD}{{{{.Spec.Version}}}}: Secret"),
            "kind",
            "top-level fields must not depend",
        ),
        (
            &format!("{HEAD}spec:\n  admin: no\n  {{{{.Spec.Version}}}}: yes"),
            "admin",
            "repeat the field \"admin\"",
        ),
    ] {
        let error = render(source, value).unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
    for separator in ["\n", "\r", "\u{85}", "\u{2028}", "\0", "\u{e001}"] {
        let error = spec(
            "{{.Spec.Parameters.p}}",
            &format!("a{separator}kind: Secret"),
        )
        .unwrap_err();
        assert!(error.starts_with("\"p\" holds a line break"), "{error}");
    }
}

#[test]
fn what_is_unsupported_or_too_costly_is_refused_by_name() {
    let nested =
        |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    let aliases = |anchored: &str| format!("\n  a: &a {anchored}\n  b: [{}]", "*a,".repeat(90));
    let laughs: String = (1..30)
        .map(|n| format!("\n  a{n}: &a{n} [*a{0}, *a{0}]", n - 1))
        .collect();
    let long = "v".repeat(60_000);
    for (body, cause) in [
        ("{{.spec.version}}", "no field spec; there are Name,"),
        ("{{.Name.First}}", "text has no field First"),
        ("{{.Spec.Parameters}}", "a map or struct is used as text"),
        (
            "{{if false}}{{upper .Name}}{{end}}",
            "line 3: the function upper is not supported",
        ),
        (
            "{{field . \"Name\"}}",
            "the function field is not supported",
        ),
        ("{{printf \"%99999d\" 1}}", "supports only"),
        ("{{printf \"%s\"}}", "one argument for each verb"),
        ("{{printf \"a\" 1}}", "one argument for each verb"),
        ("{{printf .Name}}", "must not come from the Addon"),
        ("{{eq .Name 1}}", "of one type"),
        ("{{$none}}", "undefined variable"),
        ("{{.Name", "unclosed action"),
        ("[", "not valid YAML"),
        ("1\nkind: a/b", "not a valid apiVersion and kind"),
        ("1\nkind:", "has no kind"),
        (
            "1\nmetadata: {finalizers: [a]}",
            "metadata.finalizers is not supported",
        ),
        (
            "1\nmetadata: {labels: {a: 1}}",
            "metadata.labels.a is not text",
        ),
        (
            r#"{{define "a"}}{{template "a"}}{{end}}"#,
            "define and block",
        ),
        (r#"{{template "main"}}"#, "template, break and continue"),
        ("{{range 1000000000000}}{{end}}", "range takes only a map"),
        (
            &nested("{{range $.Spec.Parameters}}", "{{end}}", 30),
            "too much work",
        ),
        (
            &format!(
                "{{{{$a := .Name}}}}{}",
                r#"{{$a = printf "%s%s" $a $a}}"#.repeat(60)
            ),
            "too much work",
        ),
        (&"{{.Spec.Version}}".repeat(5), "output is longer than"),
        (&"a".repeat(70_000), "it is longer than"),
        (&nested("{{if 1}}", "{{end}}", 2000), "nesting depth"),
        (
            &format!("{{{{{}}}}}", nested("(", ")", 9000)),
            "nesting depth",
        ),
        (
            &format!("{{{{if 0}}}}{}{{{{end}}}}", "{{- else if 0}}".repeat(4000)),
            "else branches",
        ),
        (&nested("[", "]", 9000), "not valid YAML"),
        (
            &aliases("{{.Spec.Version}}"),
            "aliases make the output longer",
        ),
        (&aliases(&long), "not valid YAML"),
        (&format!("\n  a0: &a0 []{laughs}"), "not valid YAML"),
    ] {
        let error = spec(body, &long).map(drop).expect_err(cause);
        assert!(error.contains(cause), "{cause}: {error}");
    }
    let longest_chain = format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else if 0}}".repeat(199));
    assert_eq!(spec(&longest_chain, ""), Ok(Value::Null));
}
