name: sentry
description: Errors and their stack traces in Sentry
# An organisation whose data is in the EU is at https://de.sentry.io/api/0.
base_url: https://us.sentry.io/api/0
auth: {type: bearer, secret: SENTRY_AUTH_TOKEN}
verify: {method: GET, path: /organizations/}
tools:
  list_organizations:
    description: List your organisations
    path: /organizations/
  list_projects:
    description: List an organisation's projects
    path: /organizations/{org}/projects/
    params: &organization
      org: {description: The organisation's slug or ID}
  list_issues:
    description: Search an organisation's issues
    path: /organizations/{org}/issues/
    params:
      <<: *organization
      query: {description: "Such as: is:unresolved level:error"}
      project: {type: array, items: integer, description: Project IDs}
      period: {name: statsPeriod, description: "Such as 24h or 14d"}
      limit: {type: integer, description: Up to 100}
  get_issue:
    description: Read one issue
    path: /organizations/{org}/issues/{issue}/
    params: &issue
      <<: *organization
      issue: {description: The issue's ID}
  get_event:
    description: Read one of an issue's events, with its stack trace
    path: /organizations/{org}/issues/{issue}/events/{event}/
    params:
      <<: *issue
      event: {default: latest, description: "An ID, or latest, oldest or recommended"}
  update_issue:
    description: Resolve, ignore or assign an issue
    method: PUT
    path: /organizations/{org}/issues/{issue}/
    params:
      <<: *issue
      status: {enum: [resolved, unresolved, ignored, resolvedInNextRelease]}
      assigned_to: {name: assignedTo}
