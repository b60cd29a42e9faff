// The fields of GitLab's answers that the mock gives. They are transcribed, not cut by a script, from the repository
// gitlabhq/gitlabhq (MIT licence): from the schemas in spec/fixtures/api/schemas/public_api/v4 to which GitLab's own
// tests hold its API, and, for the names of fields alone, from lib/api/entities. Each names its file and commit.
const typed = (type) => ({ type });
const [integer, string, boolean] = ['integer', 'string', 'boolean'].map(typed);
const orNull = ({ type }) => ({ type: [type, 'null'] });
const time = { type: 'string', format: 'date-time' };
const any = {};
const object = (properties, optional = {}) => ({
  type: 'object',
  required: Object.keys(properties),
  properties: { ...properties, ...optional },
});

const user = object({ id: integer, username: string });
const item = {
  id: integer,
  iid: integer,
  title: string,
  description: orNull(string),
  state: string,
  author: user,
  labels: { type: 'array', items: string },
  web_url: { type: 'string', format: 'uri' },
  created_at: time,
  updated_at: time,
};
// notes.json at 0c872e02, and note.rb at 152f35d6.
const note = object(
  { id: integer, body: string, author: user, created_at: time, system: boolean },
  { resolved: boolean, internal: orNull(boolean), position: any },
);
// ci/pipeline_basic.rb at 0653e08e.
const pipeline = object({ id: any, project_id: any, sha: any, ref: any, status: any });
// job.json at 495a5c79.
const job = { id: integer, name: string, status: string, allow_failure: boolean };

export const GITLAB = {
  // issue.json at 0c872e02.
  issue: object(item, { closed_at: orNull(string) }),
  // merge_request.json at 0c872e02, which does not allow for the null of a fork that has been deleted.
  request: object(
    {
      ...item,
      source_branch: string,
      target_branch: string,
      source_project_id: orNull(integer),
      target_project_id: integer,
    },
    { closed_at: orNull(string), merged_at: orNull(string) },
  ),
  // members.json at 4555e1b2.
  member: object({ id: integer, username: string, access_level: integer }),
  // discussion.rb at 2c156e3c.
  discussion: object({ id: any, individual_note: any, notes: { type: 'array', items: note } }),
  // resource_label_event.rb at 3919ad72.
  labelEvent: object({ id: any, user, created_at: any, label: any, action: any }),
  // commit_status.rb at 1737a58c.
  status: object({ ...job, description: any }),
  // ci/bridge.rb at 6e4e1050.
  bridge: object({ ...job, downstream_pipeline: pipeline }),
  job: object(job),
  user,
  note,
  pipeline,
};
