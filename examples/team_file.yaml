# yaml-language-server: $schema=../docs/team.schema.json
name: support
limits: {steps: 30}
members:
  - name: billing
    role: Refunds and invoices
    tools: [team_file:refund]  # from team_file.py, beside this file, so it needs trust
  - name: research
    role: Answers questions from the web
    mode: pipeline
    members:
      - {name: searcher, role: Finds the sources, tools: [web_search, fetch_page]}
      - {name: writer, role: Writes the reply}
