//! Parses a template, refuses what is outside the supported subset, and routes every field access,
//! range and output through a function of ours.

use anyhow::{bail, ensure};
use gotmpl::parse::{BranchNode, CommandNode, Expr, ListNode, Node, Parser, PipeNode, Pos};

use super::{
    functions::{ENTRIES, FIELD, PUBLIC, TEXT},
    marks::is_mark,
};

const MAX_SOURCE_BYTES: usize = 64 * 1024;
/// gotmpl limits nesting to 100, but recurses without limit along a chain of `else if`.
const MAX_ELSE_BRANCHES: usize = 200;

#[derive(Debug)]
pub struct Program {
    pub tree: ListNode,
    pub source_bytes: usize,
}

impl Program {
    pub fn parse(source: &str) -> anyhow::Result<Self> {
        ensure!(
            source.len() <= MAX_SOURCE_BYTES,
            "it is longer than {MAX_SOURCE_BYTES} bytes"
        );
        let actions = source
            .split("{{")
            .map(|action| action.trim_start_matches('-').trim_start());
        ensure!(
            actions.filter(|action| action.starts_with("else")).count() <= MAX_ELSE_BRANCHES,
            "it has more than {MAX_ELSE_BRANCHES} else branches"
        );
        ensure!(
            !source.contains(is_mark),
            "the characters U+E000 to U+E002 are reserved"
        );
        let (mut tree, defines) = Parser::new(source, "{{", "}}")?.parse()?;
        ensure!(defines.is_empty(), "define and block are not supported");
        route_list(&mut tree)?;
        Ok(Self {
            tree,
            source_bytes: source.len(),
        })
    }
}

fn route_list(list: &mut ListNode) -> anyhow::Result<()> {
    for node in &mut list.nodes {
        match node {
            Node::Text(_) => {}
            Node::List(list) => route_list(list)?,
            Node::If(branch) | Node::With(branch) => route_branch(branch)?,
            Node::Range(branch) => {
                route_branch(branch)?;
                branch.pipe.commands.push(call(branch.pos, ENTRIES, []));
            }
            Node::Action(action) => {
                route_pipe(&mut action.pipe)?;
                if action.pipe.decl.is_empty() {
                    action.pipe.commands.push(call(action.pos, TEXT, []));
                }
            }
            Node::Template(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {
                bail!("template, break and continue are not supported")
            }
        }
    }
    Ok(())
}

fn route_branch(branch: &mut BranchNode) -> anyhow::Result<()> {
    route_pipe(&mut branch.pipe)?;
    route_list(&mut branch.body)?;
    branch.else_body.iter_mut().try_for_each(route_list)
}

fn route_pipe(pipe: &mut PipeNode) -> anyhow::Result<()> {
    let mut arguments = pipe
        .commands
        .iter_mut()
        .flat_map(|command| &mut command.args);
    arguments.try_for_each(route_expression)
}

/// `.A.B` becomes `(field . "A" "B")`.
fn route_expression(expression: &mut Expr) -> anyhow::Result<()> {
    let pos = expression.pos();
    let (base, fields) = match expression {
        Expr::Field(_, fields) => (Expr::Dot(pos), fields),
        Expr::Variable(_, name, fields) if !fields.is_empty() => {
            (Expr::Variable(pos, name.clone(), Vec::new()), fields)
        }
        Expr::Chain(_, base, fields) => {
            route_expression(base)?;
            (std::mem::replace(&mut **base, Expr::Nil(pos)), fields)
        }
        Expr::Pipe(_, pipe) => return route_pipe(pipe),
        Expr::Identifier(_, name) if !PUBLIC.contains(&name.as_str()) => bail!(
            "line {}: the function {name} is not supported; there are {}",
            pos.line,
            PUBLIC.join(", ")
        ),
        _ => return Ok(()),
    };
    let names = fields
        .iter()
        .map(|name| Expr::String(pos, name.as_str().into()));
    let commands = vec![call(pos, FIELD, [base].into_iter().chain(names))];
    *expression = Expr::Pipe(
        pos,
        PipeNode {
            pos,
            decl: Vec::new(),
            commands,
            is_assign: false,
        },
    );
    Ok(())
}

fn call(pos: Pos, function: &str, arguments: impl IntoIterator<Item = Expr>) -> CommandNode {
    let mut args = vec![Expr::Identifier(pos, function.into())];
    args.extend(arguments);
    CommandNode { pos, args }
}
