# `sam build` runs this from the repository's root, once for each function of the example.
build-%:
	$(MAKE) --file Makefile setup
	.venv/bin/tidegate -C examples/shop build --out "$(ARTIFACTS_DIR)"
