# Zensical's settings. build_site.py adds the folders and the menu.
site_name: Shardline
site_description: From a table to a served model, with one pipeline file for a laptop, Airflow and Kubeflow
use_directory_urls: false
theme:
  font: false  # Otherwise each visit would fetch fonts from Google.
  features: [content.code.copy, navigation.footer, navigation.top, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
