"""Train a model: python run.py experiment=deep_nic"""

from tuwen.experiment.launch import main

if __name__ == "__main__":
    main()
