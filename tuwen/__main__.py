from tuwen.cli.main import main
from tuwen.own_code import put_working_folder_last

if __name__ == "__main__":
    put_working_folder_last()
    main()
