"""The one TOML file that says where each microphone sits and what it listens for."""

from edge_runtime.config.schema import Config as Config
from edge_runtime.config.schema import Pins as Pins
from edge_runtime.config.toml_file import find_config as find_config
from edge_runtime.config.toml_file import fit_to_board as fit_to_board
from edge_runtime.config.toml_file import load_config as load_config
from edge_runtime.config.toml_file import parse_config as parse_config
from edge_runtime.config.toml_file import preset_names as preset_names
