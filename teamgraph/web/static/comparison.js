// A comparison opens at its first difference, unless the address names another place.

if (!location.hash && performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  document.getElementById("first-difference")?.scrollIntoView();
}
