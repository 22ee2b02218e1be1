"""Contact sheets, the browser viewer and the FiftyOne integration, for inspecting a dataset."""
