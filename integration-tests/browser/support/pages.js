/** Each page's address, with what it shows only once it has real data. */
export function pagesOf(page, jobId) {
  const firstRow = (name) => page.locator(`table[aria-label="${name}"] tbody tr`).first();
  return {
    "/": firstRow("Queues"),
    "/jobs": firstRow("Jobs"),
    "/jobs?scope=all": firstRow("Jobs"),
    [`/jobs/${encodeURIComponent(jobId)}`]: page.locator("h2", { hasText: "Events" }),
    "/users": firstRow("Users"),
    "/nodes": page.locator('[aria-label="Nodes"] [role="option"]').first(),
    // Where nothing runs, that is the data.
    "/plan": firstRow("Plan").or(page.getByText("Nothing runs, and nothing is planned")),
  };
}
