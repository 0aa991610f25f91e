// if find_effect
async function findEffect(args: Record<string, unknown>): Promise<any> {
  // Yours to write: read the state, and return the write's result if it is there, or else null.
  throw new Error("It may have taken effect, so it was not repeated.");
}

// end
// if refresh
async function refresh(): Promise<void> {
  // Yours to write: get a new credential, and have the client send it from now on.
  throw new Error("The credential has expired.");
}

// end
// if list_tools
async function listTools(): Promise<string[]> {
  // Yours to write: ask the server for the names of its tools.
  return [];
}
// end
