//! Replays a report before any money is spent on it.

use anyhow::Result;
use toolmend_runtime::Toolbox;
use toolmend_runtime::case::Case;
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::reply::{Kind, Reply};
use toolmend_runtime::text::shorten;
use toolmend_runtime::tree::Tree;
use toolmend_store::{self as store, Item, Origin};

use crate::gate::Runner;
use crate::git;

#[derive(Default)]
pub struct Findings {
    pub case: Option<Case>,
    /// The pack that serves the reported tool.
    pub pack: Option<String>,
    pub reply: Option<Reply>,
    /// Whether the sandbox shows the fault, so that no fix may leave this call wrong.
    pub binding: bool,
    /// Whether the call already does what the report asks.
    pub already_right: bool,
    /// The changes since the last release that got it right.
    pub regression: Option<String>,
}

impl Findings {
    /// The reported call and its wrong reply, if the sandbox shows the fault.
    pub fn reproduced(&self) -> Option<(&Case, &Reply)> {
        self.case.as_ref().zip(self.reply.as_ref()).filter(|_| self.binding)
    }
}

pub async fn reproduce(toolbox: &Toolbox, item: &Item) -> Result<Findings> {
    let Some(evidence) = &item.evidence else { return Ok(Findings::default()) };
    let case: Case = serde_json::from_value(evidence.clone())?;
    let mut live = Releases::of(toolbox).all_live().into_iter();
    let Some(release) = live.find(|release| release.listing.tool(&case.tool).is_some()) else {
        // A request for a new tool names the tool that must come to exist.
        return Ok(Findings {
            binding: item.kind != store::Kind::Bug,
            case: Some(case),
            ..Findings::default()
        });
    };

    let mut runner = Runner::new(toolbox, Some(release.clone()), toolbox.root());
    let (reply, again) = (runner.call(&case).await?, runner.call(&case).await?);
    let grants = toolbox.config().settings.pack(&release.pack).grants();
    // What a pack finds in the user's files or sessions, the sandbox does not show it.
    let self_contained = grants.read.is_empty() && grants.write.is_empty() && !grants.sockets;
    let faithful = reply.kind == Kind::Defect || (self_contained && reply.kind != Kind::Upstream);
    let steady = reply == again || reply.kind == Kind::Defect;
    let right = case.accepts(&reply) && case.accepts(&again);
    let already_right = right
        && item.kind != store::Kind::Improvement
        && match case.states_answer() {
            true => faithful && steady,
            false => {
                item.origin == Origin::Defect && (self_contained || reply.kind == Kind::Answer)
            }
        };
    let wrong = !case.accepts(&reply);
    Ok(Findings {
        regression: if faithful && wrong {
            regression(toolbox, &release, &case).await?
        } else {
            None
        },
        binding: faithful
            && (wrong || (steady && !case.states_answer() && item.kind == store::Kind::Bug)),
        already_right,
        pack: Some(release.pack),
        reply: Some(reply),
        case: Some(case),
    })
}

async fn regression(toolbox: &Toolbox, live: &Release, case: &Case) -> Result<Option<String>> {
    let releases = Releases::of(toolbox);
    let state = releases.state(&live.pack);
    let sources = |release: &Release| {
        let mut tree = Tree::default();
        releases.sources(release).iter().for_each(|(path, text)| tree.write(path, text));
        tree
    };
    for key in
        state.history.iter().filter(|key| **key != live.key && !state.rolled_back.contains(key))
    {
        let Some(earlier) = releases.get(&live.pack, key) else { continue };
        let mut runner = Runner::new(toolbox, Some(earlier.clone()), toolbox.root());
        if runner.offers(&case.tool)
            && runner.call(case).await.is_ok_and(|reply| case.accepts(&reply))
        {
            return Ok(Some(shorten(&git::diff(&sources(&earlier), &sources(live)), 6000)));
        }
    }
    Ok(None)
}
