export default {
  extends: "stylelint-config-recommended",
  // The rule reports unrelated selectors that end in the same tag.
  rules: { "no-descending-specificity": null },
};
