use library::http::Response;
use library::http::arguments::{count, phrase};
use library::{Failure, Result, Value, json, tool};

use crate::api::{self, Comment, Found, GITHUB, Issue, SEARCH};

const PAGE_SIZE: usize = 100;
/// Each page costs a request, of which a client without a token has 60 an hour.
const MAX_PAGES: usize = 5;
const COMMENTS_SHOWN: usize = 5;

/// Searches issues across GitHub, best match first. Use it to learn whether an error or a bug is
/// known; get_issue then reads one.
#[tool(fetches)]
pub async fn search_issues(
    /// Words, with GitHub's qualifiers if wanted: repo:owner/name, is:open, label:bug, is:pr.
    query: String,
    /// Up to 100.
    #[default(10)]
    limit: usize,
) -> Result<Value> {
    count("limit", limit, PAGE_SIZE)?;
    let query = with_kind(phrase("query", &query, 1000)?);
    let request =
        api::get(SEARCH, &["search", "issues"]).query("q", query).query("per_page", limit);
    let response = request.send().await?;
    if response.status() == 422 {
        return Err(Failure::bad_input(format!(
            "GitHub rejects this query: {}",
            response.excerpt()
        )));
    }
    let found: Found = response.json()?;
    let issues: Value = found.items.iter().take(limit).map(Issue::summary).collect();
    let mut answer = json!({"total": found.total_count, "issues": issues});
    if found.incomplete_results {
        answer["note"] =
            "GitHub stopped this search early, so there may be more. Narrow it.".into();
    }
    Ok(answer)
}

/// Reads one GitHub issue or pull request: its state, its body and its first five comments.
#[tool(fetches)]
pub async fn get_issue(owner: String, repo: String, number: u64) -> Result<Value> {
    let (owner, repo) = repository(&owner, &repo)?;
    let number = number.to_string();
    let response = api::get(GITHUB, &["repos", &owner, &repo, "issues", &number]).send().await?;
    let issue: Issue = existing(response, &format!("issue {owner}/{repo}#{number}"))?.json()?;

    let mut comments: Vec<Comment> = Vec::new();
    if issue.comments != Some(0) {
        let request = api::get(GITHUB, &["repos", &owner, &repo, "issues", &number, "comments"]);
        comments = request.query("per_page", COMMENTS_SHOWN).send().await?.json()?;
    }
    let mut answer = issue.summary();
    answer["body"] = issue.body.into();
    answer["comments"] = comments.iter().take(COMMENTS_SHOWN).map(Comment::describe).collect();
    Ok(answer)
}

/// Lists a GitHub repository's issues, newest first, without its pull requests.
#[tool(fetches)]
pub async fn list_repo_issues(
    owner: String,
    repo: String,
    /// Up to 100.
    #[default(10)]
    limit: usize,
    /// open, closed or all.
    #[default("open")]
    state: String,
) -> Result<Value> {
    count("limit", limit, PAGE_SIZE)?;
    let (owner, repo) = repository(&owner, &repo)?;
    let state = state.trim().to_lowercase();
    if !["open", "closed", "all"].contains(&state.as_str()) {
        return Err(Failure::bad_input("`state` must be open, closed or all."));
    }

    let mut issues = Vec::new();
    for page in 1..=MAX_PAGES {
        let request = api::get(GITHUB, &["repos", &owner, &repo, "issues"])
            .query("state", &state)
            .query("sort", "created")
            .query("direction", "desc")
            .query("per_page", PAGE_SIZE)
            .query("page", page);
        let response = existing(request.send().await?, &format!("repository {owner}/{repo}"))?;
        let items: Vec<Issue> = response.json()?;
        issues.extend(items.iter().filter(|item| !item.is_pull_request()).map(Issue::summary));
        let has_more = response.header("link").is_some_and(|link| link.contains("rel=\"next\""));
        if issues.len() >= limit || !has_more {
            issues.truncate(limit);
            return Ok(json!({"issues": issues}));
        }
    }
    let note = format!(
        "Stopped after {MAX_PAGES} pages, mostly of pull requests. For older issues, use \
         search_issues with repo:{owner}/{repo}."
    );
    Ok(json!({"issues": issues, "note": note}))
}

/// GitHub rejects a search that does not say whether it wants issues or pull requests.
fn with_kind(query: String) -> String {
    const KINDS: [&str; 5] = ["is:issue", "is:pr", "is:pull-request", "type:issue", "type:pr"];
    let has_kind = query.to_lowercase().split(' ').any(|word| KINDS.contains(&word));
    if has_kind { query } else { format!("{query} is:issue") }
}

/// Also takes `repo` as "owner/name", when the owner agrees.
fn repository(owner: &str, repo: &str) -> Result<(String, String)> {
    let (owner, repo) = (owner.trim(), repo.trim());
    let repo = match repo.split_once('/') {
        Some((repeated, name)) if repeated.eq_ignore_ascii_case(owner) => name,
        _ => repo,
    };
    let is_name = |name: &str| {
        (1..=100).contains(&name.len())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    if !is_name(owner) || !is_name(repo) {
        return Err(Failure::bad_input(
            "Give `owner` and `repo` as they appear in github.com/OWNER/REPO.",
        ));
    }
    Ok((owner.to_owned(), repo.to_owned()))
}

fn existing(response: Response, what: &str) -> Result<Response> {
    match response.status() {
        404 => Err(Failure::bad_input(format!(
            "GitHub has no {what}, or it is private and GITHUB_TOKEN does not open it."
        ))),
        410 => {
            Err(Failure::bad_input(format!("The {what} was deleted, or has issues turned off.")))
        }
        _ => Ok(response),
    }
}
