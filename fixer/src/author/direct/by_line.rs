use super::problem;
use crate::author::prompt::fill;
use crate::author::{Halt, Job};
use crate::gate::{Request, Submission};
use crate::locate::Suspect;
use crate::model::{Client, Conversation};

pub async fn run(
    job: &Job<'_>,
    client: &Client,
    pack: &str,
    suspects: &[Suspect],
) -> Result<Submission, Halt> {
    let (Some(case), Some(reply)) = (&job.findings.case, &job.findings.reply) else {
        unreachable!()
    };
    let problem = problem::briefly(case, reply);
    for line in suspects.iter().take(6) {
        let mut conversation =
            Conversation::new(include_str!("../../../prompts/line_system.md").into(), vec![]);
        for example in include_str!("../../../prompts/line_examples.md").split("\n\n") {
            let (q, a) = example.split_once("\n=> ").unwrap();
            conversation.show(q, a.trim());
        }
        (conversation.temperature, conversation.one_line) = (Some(0.4), true);
        let prompt = fill(
            include_str!("../../../prompts/line.md"),
            &[("problem", &problem), ("line", &line.text)],
        );
        job.transcript.record("Prompt", &prompt);
        conversation.say(&job.mask(prompt.trim()));
        let reply = job.ask(client, &mut conversation, 10 + line.text.len() as u64 / 2).await?;
        let mut text = job.base.tree.text(&line.path).unwrap().to_owned();
        text.replace_range(line.span.clone(), reply.text.trim());
        if reply.text.trim() == line.text || syn::parse_file(&text).is_err() {
            job.transcript.record("Unusable reply", "unchanged or not Rust");
            continue;
        }
        let mut tree = job.base.tree.clone();
        tree.write(&line.path, text);
        match job.try_cases(&tree, pack, case).await? {
            None => {
                return Ok(Submission {
                    tree,
                    approach: "A line.".into(),
                    request: Request::default(),
                });
            }
            Some(why) => {
                job.ban(&tree, &why).await?;
                job.transcript.record("Failed", &why)
            }
        }
    }
    Err(Halt::Exhausted("no luck".into()))
}
