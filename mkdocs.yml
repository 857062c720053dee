# Zensical's settings, for `make docs`. Paths start at build/: see scripts/build_site.py.
site_name: teamgraph
site_description: Teams of AI agents, compiled to LangGraph state graphs.
docs_dir: pages
site_dir: site

theme:
  font: false # web fonts come from another host
  icon:
    logo: lucide/workflow
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: lucide/sun, name: Switch to the dark theme }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: lucide/moon, name: Switch to the light theme }

extra_css: [docs/assets/site.css]

markdown_extensions:
  - admonition
  - attr_list
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_section_style: list
            filters:
              - "!^_"
              # Members that only the engine uses.
              - "!^(all_tools|as_agent|as_function|as_team|bind|bound|choices|depth|is_dynamic)$"
              - "!^(memory_owner|parts|store_location|walk|with_options|with_unchecked_handoffs)$"
              - "!^(check_names|check_names_for_run|deadline|joined_with|unchecked|with_names)$"
              - "!^(afire_due|fire_due|fires_callbacks|is_secret|marks|reference|row|tool_names|wrapped)$"
              - "!^(abandon|address|api|asks|definition|endpoint|find|forbids|given|is_at_openai)$"
              - "!^(is_runnable|is_timeout_given|key_variable|lead_class|lead_name|leaves|media_kinds)$"
              - "!^(ollama|seats|serde|signature|sources|terms|usable_apis)$"
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

nav:
  - Start:
      - Overview: README.md
      - docs/tutorial.md
      - docs/migrating.md
  - Guides:
      - Build a team:
          - docs/teams.md
          - docs/modes.md
          - docs/tools.md
          - docs/models.md
          - docs/running.md
          - docs/limits.md
          - docs/drawing.md
      - Add tools and context:
          - docs/toolkits.md
          - docs/mcp.md
          - docs/memory.md
          - docs/knowledge.md
          - docs/files.md
          - docs/members.md
          - docs/lifecycle.md
          - docs/langchain-models.md
      - Use it with LangGraph:
          - docs/langgraph.md
          - docs/checkpointer.md
      - Debug and improve:
          - docs/debugging.md
          - docs/testing.md
          - docs/evaluation.md
          - docs/stats.md
      - Work without code:
          - docs/cli.md
          - docs/team-files.md
          - docs/templates.md
          - docs/web.md
          - docs/web-setup.md
      - Run in production:
          - docs/durability.md
          - docs/conversations.md
          - docs/notifications.md
          - docs/routines.md
          - docs/http-api.md
          - docs/protocols.md
          - docs/deployment.md
  - Reference:
      - All names: docs/reference.md
      - docs/api/teams-and-agents.md
      - docs/api/modes-and-members.md
      - docs/api/results-and-threads.md
      - docs/api/events.md
      - docs/api/tools-and-knowledge.md
      - docs/api/approvals-limits-and-hooks.md
      - docs/api/models.md
      - docs/api/testing-and-evaluation.md
      - docs/api/serving-and-workers.md
      - docs/api/errors.md
  - Examples: examples/index.md
  - Project:
      - CHANGELOG.md
      - docs/performance.md
      - docs/architecture.md
      - CONTRIBUTING.md
