//! Runs a template with our own functions, which keep the Addon's values marked and the cost bounded.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::bail;
use gotmpl::{Result, Template, TemplateError, ToValue, Value};

use super::{data, marks, syntax::Program};

/// Those a template may call. `and`, `or` and `not` are gotmpl's.
pub const PUBLIC: [&str; 7] = ["and", "eq", "index", "ne", "not", "or", "printf"];
pub const FIELD: &str = "field";
pub const ENTRIES: &str = "entries";
pub const TEXT: &str = "text";

pub const MAX_OUTPUT_BYTES: usize = 256 * 1024;
/// Each string into or out of a function costs its length, and each turn of a range the
/// template's length. Nothing else repeats, so this bounds both time and memory.
const WORK_BUDGET: usize = 4 * 1024 * 1024;

type Function = fn(&[Value]) -> Result<Value>;

pub fn execute(program: &Program, data: &Value) -> anyhow::Result<String> {
    let functions: [(&str, Function); 7] = [
        (FIELD, index),
        (ENTRIES, entries),
        (TEXT, |arguments| Ok(text(only(arguments)?)?.to_value())),
        ("index", index),
        ("eq", |arguments| equals(arguments).map(Value::Bool)),
        ("ne", differs),
        ("printf", printf),
    ];
    let budget = Arc::new(AtomicUsize::new(WORK_BUDGET));
    let mut template = Template::new("");
    for (name, function) in functions {
        let budget = budget.clone();
        let turn = program.source_bytes;
        template = template.func(name, move |arguments| {
            spend(&budget, arguments.iter().map(bytes).sum())?;
            let result = function(arguments)?;
            spend(
                &budget,
                if name == ENTRIES {
                    range_cost(&result, turn)
                } else {
                    bytes(&result)
                },
            )?;
            Ok(result)
        });
    }
    let mut output = Output::default();
    let template = template.add_parse_tree("main", program.tree.clone());
    match template.execute_template_fmt(&mut output, "main", data) {
        Ok(()) => Ok(output.0),
        Err(TemplateError::Write) => bail!("the output is longer than {MAX_OUTPUT_BYTES} bytes"),
        Err(TemplateError::Exec(cause)) => bail!(cause),
        Err(other) => Err(other.into()),
    }
}

#[derive(Default)]
struct Output(String);

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        (self.0.len() <= MAX_OUTPUT_BYTES)
            .then_some(())
            .ok_or(fmt::Error)
    }
}

fn spend(budget: &AtomicUsize, cost: usize) -> Result<()> {
    let left = budget.load(Ordering::Relaxed).checked_sub(cost);
    let left =
        left.ok_or_else(|| error("it does too much work: use fewer ranges or shorter values"))?;
    budget.store(left, Ordering::Relaxed);
    Ok(())
}

fn bytes(value: &Value) -> usize {
    value.as_str().map_or(0, str::len)
}

fn range_cost(map: &Value, turn: usize) -> usize {
    let entries = data::entries(map).into_iter().flatten();
    entries
        .map(|(key, value)| turn + key.len() + bytes(&value))
        .sum()
}

fn error(message: impl Into<String>) -> TemplateError {
    TemplateError::Exec(message.into())
}

fn only(arguments: &[Value]) -> Result<&Value> {
    arguments
        .first()
        .ok_or_else(|| error("an argument is missing"))
}

fn text(value: &Value) -> Result<String> {
    match value {
        Value::String(_) | Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
            Ok(value.to_string())
        }
        _ => Err(error(
            "a map or struct is used as text: name one of its fields",
        )),
    }
}

/// The one way by which an Addon's text enters a template.
fn admit(name: &str, text: &str) -> Result<String> {
    let is_refused = |c: char| {
        (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}') || marks::is_mark(c)
    };
    if text.contains(is_refused) {
        return Err(error(format!(
            "{name:?} holds a line break or another control character"
        )));
    }
    Ok(marks::mark(text))
}

fn admit_value(name: &str, value: Value) -> Result<Value> {
    match value.as_str() {
        Some(text) => Ok(admit(name, text)?.to_value()),
        None => Ok(value),
    }
}

fn index(arguments: &[Value]) -> Result<Value> {
    let mut value = only(arguments)?.clone();
    for name in arguments.iter().skip(1) {
        let name = marks::unmark(&text(name)?);
        value = admit_value(&name, data::lookup(&value, &name)?)?;
    }
    Ok(value)
}

fn entries(arguments: &[Value]) -> Result<Value> {
    let entries = data::entries(only(arguments)?).ok_or_else(|| error("range takes only a map"))?;
    let mut marked = BTreeMap::new();
    for (key, value) in entries {
        marked.insert(admit(&key, &key)?.into(), admit_value(&key, value)?);
    }
    Ok(Value::Map(Arc::new(marked)))
}

fn equals(arguments: &[Value]) -> Result<bool> {
    let (first, others) = (only(arguments)?, arguments.get(1..).unwrap_or_default());
    if others.is_empty() || others.iter().any(|it| it.type_name() != first.type_name()) {
        return Err(error(
            "eq and ne take arguments of one type, and at least two",
        ));
    }
    let first = marks::unmark(&text(first)?);
    let others: Vec<_> = others.iter().map(text).collect::<Result<_>>()?;
    Ok(others.iter().any(|other| marks::unmark(other) == first))
}

fn differs(arguments: &[Value]) -> Result<Value> {
    match arguments {
        [_, _] => Ok(Value::Bool(!equals(arguments)?)),
        _ => Err(error("ne takes two arguments")),
    }
}

fn printf(arguments: &[Value]) -> Result<Value> {
    let format = text(only(arguments)?)?;
    if format.contains(marks::is_mark) {
        return Err(error("printf's format must not come from the Addon"));
    }
    let mismatch = || error("printf needs one argument for each verb");
    let mut values = arguments.iter().skip(1);
    let (mut output, mut format) = (String::new(), format.chars());
    while let Some(c) = format.next() {
        let mut value = || text(values.next().ok_or_else(mismatch)?);
        match (c == '%').then(|| format.next()) {
            None | Some(Some('%')) => output.push(c),
            Some(Some('s' | 'v')) => output += &value()?,
            Some(Some('q')) => output += &marks::quote(&value()?),
            _ => return Err(error("printf supports only %s, %q, %v and %%")),
        }
    }
    values
        .next()
        .map_or_else(|| Ok(output.to_value()), |_| Err(mismatch()))
}
