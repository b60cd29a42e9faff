-- The image makes the `temporal` database itself, after the user's name.
CREATE DATABASE temporal_visibility;
