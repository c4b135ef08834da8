// Telling projects apart, on a dashboard that was opened outside any.

import { make } from "./dom.js";

/** @import { State, ToolkitId } from "./api.js" */

/** @type {Set<string>} The path of every project that has been shown. */
const seen = new Set();

/** @param {State} state */
export function noteProjects({ toolkits, others, calls, waiting, notices }) {
  for (const { project } of [...toolkits, ...others, ...calls, ...waiting, ...notices]) {
    if (project !== null) seen.add(project);
  }
}

/**
 * Names a project by as few of the last folders in its path as tell it from the other projects.
 * @param {string | null} project
 */
export function projectName(project) {
  if (project === null) return "";
  const others = [...seen].filter((other) => other !== project);
  const folders = project.split("/");
  for (let length = 1; length < folders.length; length++) {
    const end = folders.slice(-length).join("/");
    if (!others.some((other) => other.endsWith(`/${end}`))) return end;
  }
  return project;
}

/**
 * Returns a list with a label for the project, or an empty list if there is no project.
 * @param {string | null} project
 */
export function projectTag(project) {
  if (project === null) return [];
  const tag = make("span.tag.project", projectName(project));
  tag.title = project;
  return [tag];
}

/**
 * @param {ToolkitId} one
 * @param {ToolkitId | null} other
 */
export function isSameToolkit(one, other) {
  return one.name === other?.name && one.project === other.project;
}
