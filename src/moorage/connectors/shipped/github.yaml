name: github
description: Issues, pull requests, files and workflow runs on GitHub
base_url: https://api.github.com
auth: {type: bearer, secret: GITHUB_TOKEN}
headers:
  Accept: application/vnd.github+json
  X-GitHub-Api-Version: "2022-11-28"
verify: {method: GET, path: /user}
tools:
  get_repository:
    description: Read a repository's details
    path: /repos/{owner}/{repo}
    params: &repository
      owner: {description: The user or organisation}
      repo: {description: The repository's name}
  get_contents:
    description: Read a file (its content is base64) or list a directory
    path: /repos/{owner}/{repo}/contents/{path}
    params:
      <<: *repository
      path: {}
      ref: {description: "A branch, tag or commit"}
  search_issues:
    description: Search issues and pull requests
    path: /search/issues
    params:
      q: {required: true, description: "Such as: repo:OWNER/NAME is:issue is:open crash"}
      <<: &paging
        per_page: {type: integer, description: Up to 100}
        page: {type: integer}
  list_issues:
    description: List issues, pull requests among them
    path: /repos/{owner}/{repo}/issues
    params:
      <<: [*repository, *paging]
      state: {enum: [open, closed, all]}
      labels: {description: Names with commas between them}
      assignee: {}
      since: {description: Only those updated after this ISO 8601 time}
  get_issue:
    description: Read one issue
    path: /repos/{owner}/{repo}/issues/{number}
    params: &numbered
      <<: *repository
      number: {type: integer}
  list_comments:
    description: List the comments on an issue or pull request
    path: /repos/{owner}/{repo}/issues/{number}/comments
    params:
      <<: [*numbered, *paging]
  create_issue:
    description: Open an issue
    method: POST
    path: /repos/{owner}/{repo}/issues
    params:
      <<: *repository
      title: {required: true}
      body: {}
      labels: {type: array, items: string}
      assignees: {type: array, items: string}
  update_issue:
    description: Edit, close or reopen an issue
    method: PATCH
    path: /repos/{owner}/{repo}/issues/{number}
    params:
      <<: *numbered
      title: {}
      body: {}
      state: {enum: [open, closed]}
      labels: {type: array, items: string, description: Replaces them all}
  create_comment:
    description: Comment on an issue or pull request
    method: POST
    path: /repos/{owner}/{repo}/issues/{number}/comments
    params:
      <<: *numbered
      body: {required: true}
  list_pulls:
    description: List pull requests
    path: /repos/{owner}/{repo}/pulls
    params:
      <<: [*repository, *paging]
      state: {enum: [open, closed, all]}
      base: {description: Only those into this branch}
  get_pull:
    description: Read one pull request
    path: /repos/{owner}/{repo}/pulls/{number}
    params: *numbered
  list_pull_files:
    description: List a pull request's files, with their patches
    path: /repos/{owner}/{repo}/pulls/{number}/files
    params:
      <<: [*numbered, *paging]
  create_pull:
    description: Open a pull request from a branch that is already pushed
    method: POST
    path: /repos/{owner}/{repo}/pulls
    params:
      <<: *repository
      title: {required: true}
      head: {required: true, description: The branch with the changes}
      base: {required: true, description: The branch to merge into}
      body: {}
      draft: {type: boolean}
  list_workflow_runs:
    description: List runs of GitHub Actions
    path: /repos/{owner}/{repo}/actions/runs
    params:
      <<: [*repository, *paging]
      branch: {}
      status: {description: "Such as: failure, success, in_progress"}
